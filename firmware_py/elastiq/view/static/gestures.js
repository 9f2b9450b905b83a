// Every drag and every half-typed number is known here, so that one call ends them all.

import { on, send, shown } from "./link.js";

const REPEAT_MS = 100;
const unfinished = new Set();
let drags = 0, halts;

export const $ = (id) => document.getElementById(id);

export function make(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

/** Radio buttons with a `value`, like a select's. Its pop-up would cover Stop, and keep Esc for itself. */
export function choice(element, values, label = String) {
  const radios = values.map((value, i) => make("input", { type: "radio", name: element.id, value, checked: !i }));
  element.append(...radios.map((radio) => make("label", {}, radio, label(radio.value))));
  Object.defineProperty(element, "value", {
    get: () => radios.find((radio) => radio.checked)?.value ?? "",
    set: (value) => radios.forEach((radio) => (radio.checked = radio.value === value)),
  });
}

/** Returns the function that forgets `abandon` again. */
export function untilHalted(abandon) {
  unfinished.add(abandon);
  return () => unfinished.delete(abandon);
}

export function abandonAll() {
  const all = [...unfinished];
  unfinished.clear();
  for (const abandon of all) abandon();
}

// A stop or a hold from anywhere, or a lost link.
on("state", () => {
  if (shown.state.halts !== halts) abandonAll();
  halts = shown.state.halts;
});
addEventListener("blur", abandonAll);
document.addEventListener("visibilitychange", abandonAll);

/**
 * `begin(event, ask)` returns nothing to decline, or `move(dx, dy, event)` with an optional `end()` and `repeat()`.
 * `ask` sends a request that the view drops if a halt has come since the drag began.
 */
export function draggable(element, begin) {
  let isHeld = false;
  element.addEventListener("pointerdown", (down) => {
    if (down.button !== 0 || isHeld) return;
    const stamp = { drag: ++drags, halts };
    const drag = begin(down, (request) => send({ ...request, ...stamp }));
    if (!drag) return;
    down.stopPropagation();
    element.setPointerCapture(down.pointerId);
    isHeld = true;
    const listening = new AbortController(), timer = drag.repeat && setInterval(drag.repeat, REPEAT_MS);
    const finish = (wasLetGo) => {
      listening.abort();
      clearInterval(timer);
      forget();
      isHeld = false;
      drag.end?.(wasLetGo);
    };
    const forget = untilHalted(() => finish(false));
    const listen = (type, handle) =>
      addEventListener(type, (event) => event.pointerId === down.pointerId && handle(event), listening);
    listen("pointermove", (event) => drag.move(event.clientX - down.clientX, event.clientY - down.clientY, event));
    for (const type of ["pointerup", "pointercancel", "lostpointercapture"]) listen(type, () => finish(true));
  });
}

// The second click of a double click may land on whatever the first one uncovered. Only steps are meant to add up.
let lastClicked;
addEventListener("click", (event) => {
  const mayRepeat = event.target === lastClicked && event.target.closest("#steps, #stop, nav, input, label");
  if (event.detail > 1 && !mayRepeat) {
    event.stopPropagation();
    event.preventDefault();
  }
  lastClicked = event.target;
}, true);
addEventListener("keydown", (event) => event.repeat && event.key === "Enter" && event.preventDefault(), true);
