// The arrows and rings on a limb's tip. They lie over the picture, and are a finger wide at any zoom.

import { $, draggable } from "./gestures.js";
import { shown } from "./link.js";
import { tenths } from "./sliders.js";
import { AXES, across, add, apply, dot, scale, unit } from "./space.js";

const ARROW_PX = 66, RING_PX = 62, RING_POINTS = 48;
const END_ON = 0.3; // an arrow that looks shorter than this share is hidden, since a small drag would go far
const AXIS_COLOURS = ["#d63a3a", "#1f8a47", "#1c64d6"], RING_COLOURS = ["#8a3fc2", "#c76a00", "#0b8793"];

function shape(tag, attributes = {}, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  element.append(...children);
  return set(element, attributes);
}

function set(element, attributes) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  return element;
}

function grip(kind, color) {
  const parts = [shape("path", { class: "wide" }), shape("path"), shape("circle", { r: 12 }), shape("text")];
  return shape("g", { class: `grip ${kind}`, color, display: "none" }, ...parts);
}

function place(element, name, line, [x, y], text, textDy = 0) {
  const [wide, thin, knob, label] = element.children, d = `M${line.join("L")}`;
  set(element, { display: "inline", "aria-label": name });
  for (const path of [wide, thin]) set(path, { d });
  set(knob, { cx: x, cy: y });
  set(label, { x, y: y + textDy }).textContent = text;
}

export class Handles {
  constructor(svg, camera, redraw) {
    Object.assign(this, { camera, redraw, held: null });
    this.arrows = AXIS_COLOURS.map((colour) => grip("arrow", colour));
    this.rings = RING_COLOURS.map((colour) => grip("ring", colour));
    this.ball = shape("circle", { id: "ball", r: 9, opacity: 0.85, "pointer-events": "none" });
    this.marks = [0, 1].map(() => shape("text", { class: "mark" }));
    this.frameNames = shape("g", { id: "frame-names" });
    svg.append(this.frameNames, ...this.marks, ...this.rings, ...this.arrows, this.ball);
    this.arrows.forEach((arrow, i) => draggable(arrow, (_, ask) => this.#slide(AXES[i], ask)));
    this.rings.forEach((ring, i) => draggable(ring, (down, ask) => this.#turn(this.#tip.rings[i], down, ask)));
  }

  get #tip() {
    return shown.handles.tips[$("limb").value];
  }

  get #centre() {
    return this.held ?? apply(shown.world.base, this.#tip.at);
  }

  draw() {
    this.#markFloor();
    this.#nameFrames();
    const { camera } = this, isUsable = this.#tip && shown.state.can.move && camera.metresPerPx(this.#centre) > 0;
    const rings = isUsable && $("turn").checked ? this.#tip.rings : [];
    const isRed = this.held && shown.handles.refused;
    set(this.ball, { display: isUsable ? "inline" : "none", fill: isRed ? "#e61e1e" : "#28aa50" });
    for (const each of [...this.arrows, ...this.rings]) set(each, { display: "none" });
    if (!isUsable) return;
    const centre = this.#centre, [cx, cy] = camera.toScreen(centre);
    set(this.ball, { cx, cy });
    rings.forEach(({ name, degrees }, i) => {
      const line = this.#circle(rings[i], i), knob = line[this.#knobIndex(line, i)];
      place(this.rings[i], `${name} ring`, line, knob, `${name} ${tenths(degrees)}°`, knob[1] < cy ? -22 : 22);
    });
    if (rings.length) return;
    AXES.forEach((axis, i) => {
      const along = this.#onScreen(axis), end = add([cx, cy], unit(along), ARROW_PX), start = add([cx, cy], unit(along), 12);
      if (Math.hypot(...along) >= END_ON) place(this.arrows[i], `${"XYZ"[i]} arrow`, [start, end], end, "XYZ"[i]);
    });
  }

  #nameFrames() {
    const labels = shown.frames.flatMap(({ name, at }) => {
      const origin = apply(shown.world.base, at), [x, y] = this.camera.toScreen(origin);
      return this.camera.metresPerPx(origin) > 0 ? [shape("text", { class: "mark", x, y: y + 14 }, name)] : [];
    });
    this.frameNames.replaceChildren(...labels);
  }

  /** Where a step of one pixel's length along `direction` goes. */
  #onScreen(direction) {
    const { camera } = this, centre = this.#centre;
    return add(camera.toScreen(add(centre, direction, camera.metresPerPx(centre))), camera.toScreen(centre), -1);
  }

  /** Anticlockwise about its axis, on the screen. */
  #circle(ring, index) {
    const [u, v] = across(apply(shown.world.base, ring.axis, 0)).map((each) => this.#onScreen(each));
    const centre = this.camera.toScreen(this.#centre), radius = RING_PX + 18 * index;
    return Array.from({ length: RING_POINTS + 1 }, (_, i) => {
      const angle = (2 * Math.PI * i) / RING_POINTS;
      return add(add(centre, u, radius * Math.cos(angle)), v, radius * Math.sin(angle));
    });
  }

  /** Each ring's knob is on another side of the tip. */
  #knobIndex(line, index) {
    const toward = line.map((point) => dot(point, [[0.3, -1], [0.3, 1], [-1, 0]][index]));
    return toward.indexOf(Math.max(...toward));
  }

  #slide(axis, ask) {
    const from = this.#centre, along = this.#onScreen(axis), limb = $("limb").value;
    const metresPerPx = this.camera.metresPerPx(from) / dot(along, along);
    return this.#holding(from, (dx, dy) => {
      const step = scale(axis, dot([dx, dy], along) * metresPerPx);
      this.held = add(from, step);
      ask({ do: "drag", limb, vector: scale(step, 1000) });
    });
  }

  /** It turns by as far as the pointer goes along the ring's tangent, which works even for a ring seen edge on. */
  #turn(ring, down, ask) {
    const index = this.#tip.rings.indexOf(ring), line = this.#circle(ring, index).slice(1), limb = $("limb").value;
    const { left, top } = this.camera.element.getBoundingClientRect();
    const distances = line.map(([x, y]) => Math.hypot(left + x - down.clientX, top + y - down.clientY));
    const nearest = distances.indexOf(Math.min(...distances));
    const tangent = unit(add(line[(nearest + 1) % RING_POINTS], line.at(nearest - 1), -1));
    return this.#holding(this.#centre, (dx, dy) => {
      ask({ do: "drag", limb, name: ring.name, value: (dot([dx, dy], tangent) / RING_PX) * (180 / Math.PI) });
    });
  }

  #holding(centre, move) {
    this.held = centre;
    return {
      move: (dx, dy) => {
        move(dx, dy);
        this.redraw();
      },
      end: () => {
        this.held = null;
        this.redraw();
      },
    };
  }

  /** Two distances from the base, for scale, on the sides that face the camera at first. */
  #markFloor() {
    const { size, cell } = shown.robot, { floor } = shown.world, metres = cell * Math.round((0.45 * size) / cell);
    if (!floor) return;
    [[metres, 0, floor[2][3]], [0, -metres, floor[2][3]]].forEach((point, i) => {
      const [x, y] = this.camera.toScreen(point), display = this.camera.metresPerPx(point) > 0 ? "inline" : "none";
      set(this.marks[i], { x, y, display }).textContent = `${"XY"[i]} ${Math.round(1000 * point[i])} mm`;
    });
  }
}
