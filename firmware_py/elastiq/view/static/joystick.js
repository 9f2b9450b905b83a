// Two thumb pads that walk the robot while they are held. The service ends a walk that is not asked for again.

import { $, choice, draggable } from "./gestures.js";
import { on, send, shown } from "./link.js";

const TRAVEL_PX = 56, DEAD_ZONE = 0.12;
const shares = [0, 0, 0]; // of the top speeds forward, left and turning

/** It counts from where the thumb came down, so a touch by itself walks nowhere. */
function pad(element, steer) {
  const push = (dx, dy) => {
    const reach = Math.max(Math.hypot(dx, dy), TRAVEL_PX), [x, y] = [dx / reach, dy / reach];
    element.firstChild.style.translate = `${TRAVEL_PX * x}px ${TRAVEL_PX * y}px`;
    steer(...[x, y].map((each) => (-Math.sign(each) * Math.max(Math.abs(each) - DEAD_ZONE, 0)) / (1 - DEAD_ZONE)));
  };
  draggable(element, (_, ask) => {
    let isWalking = false;
    const repeat = () => (isWalking ||= shares.some(Boolean)) && ask({ do: "walk", vector: shares });
    const end = (wasLetGo) => {
      push(0, 0);
      if (wasLetGo && isWalking) repeat();
    };
    return shown.state.can.move && { move: push, repeat, end };
  });
  on("state", () => (element.ariaDisabled = !shown.state.can.move));
}

pad($("stick"), (left, up) => ([shares[0], shares[2]] = [up, left]));
pad($("sidestep"), (left) => (shares[1] = left));
$("gait").onchange = () => send({ do: "gait", name: $("gait").value });

on("robot", () => choice($("gait"), shown.robot.gaits));
on("handles state", () => {
  const [forward, left, turn] = shown.handles.velocity ?? [0, 0, 0], whole = Math.round;
  $("gait").value = shown.handles.gait;
  $("velocity").textContent = `Forward ${whole(1000 * forward)}, left ${whole(1000 * left)} mm/s; turn ${whole((180 * turn) / Math.PI)}°/s`;
});
