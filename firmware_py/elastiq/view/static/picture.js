// The 3D picture. It is drawn only when something in it changes.

import { $ } from "./gestures.js";
import { Handles } from "./handles.js";
import { on, shown } from "./link.js";
import { Painter } from "./painter.js";
import { Camera, add } from "./space.js";

const TRAIL_POINTS = 400;
const canvas = document.querySelector("canvas"), meshes = new Map();
let camera, handles, painter, trails = {}, isDue = false;

const segments = (paths) => paths.flatMap((path) => path.slice(1).flatMap((point, i) => [...path[i], ...point]));
const tile = (centre, half) =>
  [[-1, -1], [1, -1], [1, 1], [-1, -1], [1, 1], [-1, 1]].flatMap(([x, y]) => add(centre, [x, y, 0], half));

function keep(name, corners) {
  meshes.set(name, corners);
  painter?.keep(name, corners);
  redraw();
}

function redraw() {
  if (isDue || !camera) return;
  isDue = true;
  requestAnimationFrame(() => {
    isDue = false;
    handles.draw();
    if (painter) paint();
  });
}

function paint() {
  const { world, robot, plan } = shown, sharpness = Math.min(devicePixelRatio, 2);
  const [width, height] = [canvas.clientWidth, canvas.clientHeight].map((side) => Math.round(sharpness * side));
  if (canvas.width !== width || canvas.height !== height) Object.assign(canvas, { width, height });
  painter.begin(camera);
  if (world.floor) {
    painter.flat("floor", world.floor);
    painter.flat("grid", world.floor, true);
  }
  painter.flat("reach", world.base);
  for (const name of ["plan", "trail"]) painter.flat(name, world.base, true);
  const ghost = shown.ghost.map((solid) => ({ ...solid, paint: "ghost" }));
  const failure = plan.failure ? [{ paint: "failure", ends: [plan.failure, plan.failure], radius: robot.size / 40 }] : [];
  const frames = shown.frames.flatMap((frame) => frame.solids);
  painter.solids([...shown.solids, ...robot.obstacles, ...frames, ...ghost, ...failure], world.base);
}

function startPainting() {
  const gl = canvas.getContext("webgl2");
  if (!gl) return ($("picture-note").textContent = "This browser has no WebGL 2, so the robot is not drawn.");
  painter = new Painter(gl);
  for (const [name, corners] of meshes) keep(name, corners);
}

/** One pointer orbits. Two, or another mouse button, pan and zoom. */
function lookAround(element) {
  const pointers = new Map();
  element.onpointerdown = (event) => {
    element.setPointerCapture(event.pointerId);
    pointers.set(event.pointerId, [event.clientX, event.clientY]);
  };
  element.onlostpointercapture = (event) => pointers.delete(event.pointerId);
  element.oncontextmenu = (event) => event.preventDefault();
  element.onpointermove = (event) => {
    const was = pointers.get(event.pointerId), now = [event.clientX, event.clientY];
    if (!was) return;
    const [dx, dy] = add(now, was, -1), other = [...pointers.values()].find((each) => each !== was);
    const apart = (point) => Math.hypot(...add(point, other, -1)) || 1;
    if (other) camera.zoom(apart(now) / apart(was));
    if (other || event.buttons > 1) camera.pan(dx / pointers.size, dy / pointers.size);
    else camera.orbit(dx, dy);
    pointers.set(event.pointerId, now);
    redraw();
  };
  element.onwheel = (event) => {
    event.preventDefault();
    camera.zoom(event.deltaY < 0 ? 1.1 : 1 / 1.1);
    redraw();
  };
}

on("robot", () => {
  const { middle, span, size, cell, note } = shown.robot, count = Math.ceil(size / cell), half = count * cell;
  camera = new Camera($("picture"), middle, span);
  handles = new Handles($("handles"), camera, redraw);
  $("picture-note").textContent = shown.solids.length ? note : "This robot's file gives no links to draw.";
  const places = Array.from({ length: 2 * count + 1 }, (_, i) => (i - count) * cell);
  keep("grid", places.flatMap((at) => [at, -half, 0, at, half, 0, -half, at, 0, half, at, 0]));
  keep("floor", tile([0, 0, 0], half));
  for (const name of shown.robot.meshes) {
    fetch(name).then((reply) => reply.arrayBuffer()).then((bytes) => keep(name, new Float32Array(bytes)));
  }
  lookAround($("picture"));
  new ResizeObserver(redraw).observe($("picture"));
  canvas.addEventListener("webglcontextlost", (event) => event.preventDefault()); // a phone takes it from a hidden tab
  canvas.addEventListener("webglcontextrestored", startPainting);
  setTimeout(startPainting); // the controls come first
});

on("handles", () => {
  for (const [limb, { at }] of Object.entries(shown.handles.tips)) {
    const trail = trails[limb] ?? [];
    if (String(trail.at(-1)) !== String(at)) trails[limb] = [...trail.slice(-TRAIL_POINTS), at];
  }
  keep("trail", segments(Object.values(trails)));
});
on("plan", () => keep("plan", segments(shown.plan.paths ?? [])));
on("reach", () => keep("reach", (shown.reach.tiles ?? []).flatMap((centre) => tile(centre, shown.reach.step / 2))));
on("solids world ghost frames state", redraw);
for (const id of ["limb", "turn"]) $(id).addEventListener("change", redraw);
$("clear-trail").onclick = () => {
  trails = {};
  keep("trail", []);
};
