// Draws solids, lines and tiles with WebGL.

import { AXES, IDENTITY, across, add, fromColumns, scale, unit } from "./space.js";

const PAINTS = {
  link: [0.42, 0.48, 0.57, 1], joint: [0.98, 0.6, 0.16, 1], jaw: [0.1, 0.55, 0.6, 1], shell: [0.55, 0.65, 0.8, 0.22],
  obstacle: [0.75, 0.5, 0.42, 0.55], ghost: [0.6, 0.28, 0.82, 0.4], failure: [0.9, 0.1, 0.1, 1],
  floor: [0.85, 0.87, 0.9, 0.45], grid: [0.7, 0.73, 0.78, 1], reach: [0.16, 0.67, 0.31, 0.35],
  trail: [0.12, 0.43, 0.9, 1], plan: [0.6, 0.28, 0.82, 1],
  x: [0.84, 0.23, 0.23, 1], y: [0.12, 0.54, 0.28, 1], z: [0.11, 0.39, 0.84, 1],
};

const VERTEX = `#version 300 es
  uniform mat4 camera, frame, pose;
  uniform vec3 roundness;
  in vec3 corner;
  out vec3 place, outward;
  void main() {
    place = (frame * pose * vec4(corner, 1)).xyz;
    outward = mat3(frame * pose) * (corner * roundness);
    gl_Position = camera * vec4(place, 1);
  }`;
const FRAGMENT = `#version 300 es
  precision highp float;
  uniform vec4 paint;
  uniform vec3 light;
  in vec3 place, outward;
  out vec4 colour;
  void main() {
    vec3 face = cross(dFdx(place), dFdy(place)), normal = outward == vec3(0) ? face : outward;
    float shade = light == vec3(0) ? 1.0 : 0.72 + 0.38 * dot(normalize(normal), light);
    colour = vec4(min(paint.rgb * shade, 1.0), 1) * paint.a;
  }`;

/** The triangles of a profile of [radius, z] turned about z. */
function turned(profile, sides = 20, phase = 0) {
  const corner = ([radius, z], side) => {
    const angle = (2 * Math.PI * (side + phase)) / sides;
    return [radius * Math.cos(angle), radius * Math.sin(angle), z];
  };
  const band = (low, high) => [...Array(sides).keys()].flatMap((i) =>
    [[low, i], [low, i + 1], [high, i + 1], [low, i], [high, i + 1], [high, i]].flatMap((each) => corner(...each)));
  return profile.slice(1).flatMap((high, i) => band(profile[i], high));
}

const CORNER = Math.SQRT1_2;
const SHAPES = {
  dome: turned([0, 1, 2, 3, 4, 5].map((i) => [Math.cos((i * Math.PI) / 10), Math.sin((i * Math.PI) / 10)])),
  tube: turned([[1, 0], [1, 1]]),
  drum: turned([[0, 0], [1, 0], [1, 1], [0, 1]]),
  box: turned([[0, -0.5], [CORNER, -0.5], [CORNER, 0.5], [0, 0.5]], 4, 0.5),
};
const ROUNDNESS = { dome: [1, 1, 1], tube: [1, 1, 0] };

/** A capsule or a drum, as meshes and their poses. */
function pieces({ ends, radius, flat, mesh, pose }) {
  if (mesh) return [[mesh, pose]];
  const [start, end] = ends, span = add(end, start, -1), axis = Math.hypot(...span) ? unit(span) : AXES[2];
  const [x, y] = across(axis).map((each) => scale(each, radius));
  if (flat) return [["drum", fromColumns(x, y, span, start)]];
  return [
    ["tube", fromColumns(x, y, span, start)],
    ["dome", fromColumns(x, y, scale(axis, radius), end)],
    ["dome", fromColumns(y, x, scale(axis, -radius), start)],
  ];
}

export class Painter {
  #buffers = new Map();

  constructor(gl) {
    const program = gl.createProgram();
    for (const [kind, source] of [[gl.VERTEX_SHADER, VERTEX], [gl.FRAGMENT_SHADER, FRAGMENT]]) {
      const shader = gl.createShader(kind);
      gl.shaderSource(shader, source);
      gl.compileShader(shader);
      gl.attachShader(program, shader);
    }
    gl.linkProgram(program);
    gl.useProgram(program);
    gl.enableVertexAttribArray(0);
    gl.enable(gl.DEPTH_TEST);
    gl.enable(gl.BLEND);
    gl.blendFunc(gl.ONE, gl.ONE_MINUS_SRC_ALPHA);
    const names = ["camera", "frame", "pose", "roundness", "paint", "light"];
    this.uniforms = Object.fromEntries(names.map((name) => [name, gl.getUniformLocation(program, name)]));
    this.gl = gl;
    for (const [name, corners] of Object.entries(SHAPES)) this.keep(name, corners);
  }

  /** Store x, y, z after x, y, z under a name. */
  keep(name, corners) {
    const { gl } = this, buffer = this.#buffers.get(name)?.buffer ?? gl.createBuffer();
    gl.bindBuffer(gl.ARRAY_BUFFER, buffer);
    gl.bufferData(gl.ARRAY_BUFFER, new Float32Array(corners), gl.STATIC_DRAW);
    this.#buffers.set(name, { buffer, count: corners.length / 3 });
  }

  begin(camera) {
    const { gl } = this, [right, up, back] = camera.axes;
    gl.viewport(0, 0, gl.drawingBufferWidth, gl.drawingBufferHeight);
    gl.depthMask(true);
    gl.clear(gl.COLOR_BUFFER_BIT | gl.DEPTH_BUFFER_BIT);
    gl.uniformMatrix4fv(this.uniforms.camera, true, camera.matrix.flat());
    this.light = unit(add(add(back, up), right, -0.5));
  }

  /** What is opaque goes first, so that it shows through the rest. */
  solids(solids, frame) {
    for (const solid of [...solids].sort((a, b) => PAINTS[b.paint][3] - PAINTS[a.paint][3])) {
      for (const [mesh, pose] of pieces(solid)) this.#draw(mesh, solid.paint, frame, pose, this.gl.TRIANGLES, this.light);
    }
  }

  /** Unlit, in the paint of that name. */
  flat(name, frame, isLines = false) {
    this.#draw(name, name, frame, IDENTITY, isLines ? this.gl.LINES : this.gl.TRIANGLES, [0, 0, 0]);
  }

  #draw(mesh, paint, frame, pose, mode, light) {
    const { gl, uniforms } = this, { buffer, count } = this.#buffers.get(mesh) ?? {};
    if (!count) return;
    gl.depthMask(PAINTS[paint][3] === 1);
    gl[mesh in SHAPES ? "enable" : "disable"](gl.CULL_FACE); // a user's mesh may be wound either way
    gl.uniformMatrix4fv(uniforms.frame, true, frame.flat());
    gl.uniformMatrix4fv(uniforms.pose, true, pose.flat());
    gl.uniform3fv(uniforms.roundness, ROUNDNESS[mesh] ?? [0, 0, 0]);
    gl.uniform4fv(uniforms.paint, PAINTS[paint]);
    gl.uniform3fv(uniforms.light, light);
    gl.bindBuffer(gl.ARRAY_BUFFER, buffer);
    gl.vertexAttribPointer(0, 3, gl.FLOAT, false, 0, 0);
    gl.drawArrays(mode, 0, count);
  }
}
