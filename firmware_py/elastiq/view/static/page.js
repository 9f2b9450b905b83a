// The panel's tabs and controls. Names and reasons come from files and from the wire, so they are only ever set as text.

import { $, choice, make } from "./gestures.js";
import { applyNeeds, complain } from "./header.js";
import "./joystick.js";
import { connect, on, send, shown, upload } from "./link.js";
import "./picture.js";
import { Slider, readNumber, tenths } from "./sliders.js";
import { AXES, scale } from "./space.js";

const all = (selector) => [...document.querySelectorAll(selector)];
const ask = (request) => send({ limb: $("limb").value, ...request });

function moveButton(label, request) {
  const button = make("button", { onclick: () => ask(request()) }, label);
  button.dataset.needs = "move";
  return button;
}

/** Buttons are made again only when the names change, so that none vanishes under a press. */
function list(element, names, build) {
  if (element.dataset.names === JSON.stringify(names)) return;
  element.dataset.names = JSON.stringify(names);
  element.replaceChildren(...names.map(build));
  applyNeeds();
}

for (const button of all("[data-do]")) button.onclick = () => ask({ do: button.dataset.do, name: button.dataset.name });

// Tabs

function fold(isFolded) {
  document.querySelector("aside").classList.toggle("folded", isFolded);
  $("fold").ariaExpanded = !isFolded;
}

function choose(name) {
  for (const tab of all("[role=tab]")) {
    const id = tab.getAttribute("aria-controls");
    tab.ariaSelected = id === name;
    $(id).hidden = id !== name;
  }
  fold(false);
  if (name === "job") send({ do: "programs" });
}

for (const tab of all("[role=tab]")) tab.onclick = () => choose(tab.getAttribute("aria-controls"));
$("fold").onclick = () => fold($("fold").ariaExpanded === "true");

// Moving

const sliders = {};

on("robot", () => {
  const { robot } = shown;
  for (const part of all("[data-with]")) part.hidden = !robot[part.dataset.with].length;
  choice($("limb"), robot.limbs);
  $("limb").hidden = robot.limbs.length < 2;
  $("plain-choice").hidden = !robot.hasPlainServos;
  for (const [group, action] of [["joints", "joint"], ["body", "body"], ["spinners", "spin"]]) {
    sliders[group] = robot[group].map((range) => {
      const set = (value, via = send) => via({ do: action, name: range.name, value });
      return new Slider(range, { set, complain, springs: group === "spinners", marksEnds: group === "joints" });
    });
    $(`${group}-sliders`).append(...sliders[group].map((slider) => slider.element));
  }
  if (shown.job.progress?.running) choose("job");
  else if (!robot.limbs.length) choose("joints");
});

choice($("step"), [0.1, 1, 5, 20], (size) => `${size} mm`);
$("step").value = "5";
$("steps").append(...AXES.flatMap((axis, i) => [-1, 1].map((sign) =>
  moveButton(`${"XYZ"[i]}${sign < 0 ? "−" : "+"}`, () => ({ do: "step", vector: scale(axis, sign * $("step").value) })))));

function showTip() {
  const tip = shown.handles.tips[$("limb").value];
  if (!tip) return;
  const place = tip.at.map((metres, i) => `${"XYZ"[i]} ${tenths(1000 * metres)}`).join(", ");
  $("tip").textContent = [`The tip is at ${place} mm`, ...tip.rings.map((ring) => `${ring.name} ${tenths(ring.degrees)}°`)].join("; ");
  $("turn-choice").hidden = !tip.rings.length;
  for (const button of all("[data-do=mark]")) {
    const isMarked = shown.teaching.marked.some(([limb, name]) => limb === $("limb").value && name === button.dataset.name);
    button.classList.toggle("marked", isMarked);
  }
}

$("limb").addEventListener("change", showTip);
on("handles teaching", showTip);
on("handles state", () => {
  for (const [group, each] of Object.entries(sliders)) {
    each.forEach((slider, i) => slider.show(shown.handles[group][i], Boolean(shown.state.can.move)));
  }
});
on("poses", () => list($("poses"), shown.poses, (name) => moveButton(`Go to ${name}`, () => ({ do: "pose", name }))));
on("reach", () => ($("reach").textContent = shown.reach.text));
on("outputs", () => {
  const switchTo = (name, value) => moveButton(`${name} ${value ? "on" : "off"}`, () => ({ do: "switch", name, value }));
  list($("outputs"), Object.keys(shown.outputs), (name) => make("div", { className: "row even" }, switchTo(name, 0), switchTo(name, 1)));
  Object.values(shown.outputs).forEach((isOn, row) => {
    [...$("outputs").children[row].children].forEach((button, i) => button.classList.toggle("marked", Boolean(i) === isOn));
  });
});

// Teaching

$("save-pose").onclick = () => ask({ do: "save pose", name: $("pose-name").value, value: Number($("with-plain").checked) });
$("save-frame").onclick = () => ask({ do: "save frame", name: $("frame-name").value });
$("record").onclick = () => {
  const value = readNumber($("seconds").value);
  if (Number.isFinite(value)) ask({ do: "record", value });
  else complain("The seconds must be a number.");
};
on("teaching", () => {
  const { saved, recorded } = shown.teaching;
  if (saved && saved !== $("saved").textContent) $("teach").scrollTop = 0;
  $("saved").textContent = saved;
  $("recorded").textContent = `Recorded so far: ${recorded}.`;
  for (const button of $("recording").children) button.disabled = !recorded;
});
on("download", () => {
  const href = `data:text/plain;charset=utf-8,${encodeURIComponent(shown.download)}`;
  make("a", { href, download: "poses.gcode" }).click();
});

// Jobs

const preview = new Slider({ name: "Preview", unit: "s", lower: 0, upper: 0 }, { set: (value) => send({ do: "preview", value }), complain });
$("preview").append(preview.element);
$("open").onclick = () => $("file").click();
$("file").onchange = () => {
  const [file] = $("file").files, most = shown.robot.maxJobBytes;
  if (file?.size > most) complain(`${file.name} is over ${most / 2 ** 20} MB. Run it with elastiq send.`);
  else if (file) upload(file);
  $("file").value = ""; // so that the same file can be opened again
};
$("run").onclick = () => send({ do: "run", value: shown.job.check });

on("job state", () => {
  const { verdict, failed, check, seconds, progress } = shown.job;
  Object.assign($("verdict"), { textContent: verdict, className: failed ? "bad" : "" });
  $("run").disabled = check === null || !shown.state.can.move;
  $("running").hidden = !progress;
  if (progress) {
    document.querySelector("progress").value = progress.share;
    Object.assign($("progress"), { textContent: progress.text, className: progress.failed ? "bad" : "good" });
  }
  preview.range.upper = seconds;
  preview.show(shown.job.preview, true);
  $("preview").hidden = !seconds;
});
on("programs", () => {
  const { names, text } = shown.programs;
  list($("programs"), names, (name) => moveButton(`Run ${name}`, () => ({ do: "program", name })));
  $("program").textContent = text || (names.length ? "Each starts from park." : "The robot keeps none.");
});

connect();
