// Stop, the state beside it, and the questions that come before a risk. None of it waits for the picture.

import { $, abandonAll, untilHalted } from "./gestures.js";
import { on, send, sendStop, shown } from "./link.js";

const READING_MS = 500; // a question takes no answer sooner, so that a second click cannot give one

function stop() {
  sendStop();
  abandonAll();
}

/** On the way down: a second finger makes no click, and the press would have a half-typed number obeyed first. */
function onPress(button, act) {
  button.onpointerdown = () => button.disabled || act();
  button.addEventListener("click", (event) => event.detail === 0 && act()); // by the keyboard
}

onPress($("stop"), stop);
onPress($("hold"), () => send({ do: "hold" }));
addEventListener("keydown", (event) => event.key === "Escape" && stop(), true);
$("power").addEventListener("pointerdown", abandonAll, true);

let complaint = "";

/** The page's own refusal. It stays until the next press or key, whatever the robot does meanwhile. */
export function complain(text) {
  complaint = text;
  $("message").textContent = text || (shown.state?.message ?? "");
}

for (const type of ["pointerdown", "keydown"]) addEventListener(type, (event) => event.repeat || complain(""), true);

export function applyNeeds() {
  for (const button of document.querySelectorAll("[data-needs]")) button.disabled = !shown.state.can[button.dataset.needs];
}

on("robot", () => {
  const { name, simulated } = shown.robot;
  document.title = `Elastiq: ${name}`;
  $("banner").className = simulated ? "simulated" : "real";
  $("banner").textContent = `${simulated ? "SIMULATED: no servo moves" : "REAL ROBOT: servos will move"} · ${name}`;
});

on("state", () => {
  const { title, tone, advice } = shown.state;
  Object.assign($("title"), { textContent: title, className: tone });
  $("advice").textContent = advice;
  complain(complaint);
  applyNeeds();
});

let answerable;
on("question", () => {
  const { text, label, then } = shown.question, buttons = [$("agree"), $("cancel")];
  const show = (isAsked) => {
    $("question").hidden = !isAsked;
    document.querySelector("aside").inert = isAsked;
  };
  show(true);
  untilHalted(() => show(false));
  [$("warning").textContent, $("agree").textContent] = [text, label];
  for (const button of buttons) button.disabled = true;
  clearTimeout(answerable);
  answerable = setTimeout(() => buttons.forEach((button) => (button.disabled = false)), READING_MS);
  $("cancel").onclick = () => show(false);
  $("agree").onclick = () => {
    show(false);
    send(then);
  };
});
