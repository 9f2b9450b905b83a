// A slider with a number box. Left alone, it follows the robot.

import { draggable, make, untilHalted } from "./gestures.js";

const SLOP_PX = 5; // a tap, or a scroll that starts on a slider, moves nothing
const NEAR_END = 0.03;

export const tenths = (value) => (Math.round(10 * value) / 10 + 0).toFixed(1);

/** NaN unless the whole text is one number. */
export function readNumber(text) {
  const plain = text.trim().replace("−", "-").replace(",", ".");
  return /^[+-]?(\d+\.?\d*|\.\d+)$/.test(plain) ? Number(plain) : NaN;
}

export class Slider {
  /** `set(value, ask)` acts, and `complain(text)` refuses. One that `springs` acts only while it is held. */
  constructor(range, { set, complain, springs = false, marksEnds = false }) {
    Object.assign(this, { range, set, complain, springs, marksEnds, value: 0, held: null, forgetEdit: null });
    const label = `${range.name} (${range.unit})`;
    this.thumb = make("i");
    this.ends = [make("small"), make("small")];
    this.track = make("div", { className: "track", role: "slider", ariaLabel: label }, this.thumb, ...this.ends);
    this.box = make("input", { className: "number", ariaLabel: label, autocomplete: "off", enterKeyHint: "done", readOnly: springs });
    this.element = make("div", { className: "slider" }, make("span", {}, label), this.track, this.box);
    draggable(this.track, (_, ask) => this.usable && this.#grab(ask));
    this.box.onfocus = () => this.box.select();
    this.box.oninput = () => this.#edit();
    this.box.addEventListener("keydown", (event) => event.key === "Enter" && this.#commit());
    this.box.onblur = () => (document.hasFocus() ? this.#commit() : this.#discard());
  }

  show(value = this.value, usable = this.usable) {
    Object.assign(this, { value, usable });
    if (!usable && this.forgetEdit) return this.#discard();
    const { lower, upper } = this.range, shown = this.held ?? value, share = (shown - lower) / (upper - lower || 1);
    this.thumb.style.left = `${100 * Math.min(Math.max(share, 0), 1)}%`;
    this.track.classList.toggle("at-end", this.marksEnds && Math.abs(share - 0.5) > 0.5 - NEAR_END);
    Object.assign(this.track, { ariaDisabled: !usable, ariaValueNow: tenths(shown), ariaValueMin: lower, ariaValueMax: upper });
    [this.ends[0].textContent, this.ends[1].textContent] = [lower, upper];
    this.box.disabled = !usable;
    if (this.forgetEdit || this.box.value === tenths(shown)) return;
    this.box.value = tenths(shown);
    if (document.activeElement === this.box) this.box.select(); // so that what is typed next replaces it
  }

  /** The value changes by as far as the pointer moves, so grabbing the track anywhere makes no jump. */
  #grab(ask) {
    const { lower, upper } = this.range, from = this.springs ? 0 : this.value;
    return {
      move: (dx, dy) => {
        if (this.held === null && Math.abs(dx) < Math.max(SLOP_PX, Math.abs(dy))) return;
        const wanted = Number(tenths(from + (dx / this.track.clientWidth) * (upper - lower)));
        this.held = Math.min(Math.max(wanted, lower), upper);
        this.set(this.held, ask);
        this.show();
      },
      repeat: this.springs ? () => this.held !== null && this.set(this.held, ask) : null,
      end: (wasLetGo) => {
        if (this.springs && wasLetGo && this.held !== null) this.set(0, ask);
        this.held = null;
        this.show();
      },
    };
  }

  #edit() {
    this.forgetEdit ??= untilHalted(() => this.#discard());
    this.box.classList.add("edited");
  }

  #discard() {
    this.forgetEdit?.();
    this.forgetEdit = null;
    this.box.classList.remove("edited");
    this.show();
  }

  #commit() {
    if (!this.forgetEdit) return;
    const { name, unit, lower, upper } = this.range, value = readNumber(this.box.value);
    if (value >= lower && value <= upper) this.set(value);
    else this.complain(`${name} takes a number from ${lower} to ${upper} ${unit}, so nothing moved.`);
    this.#discard();
  }
}
