// The socket to `elastiq view`. `shown` holds the newest of each section that it has sent.

const RETRY_MS = 1000;

export const shown = {};
const listeners = [];
let socket, watchdog, isLive = false, stopIsOwed = false;

/** Call `listener` whenever one of these sections changes. */
export function on(names, listener) {
  listeners.push([names.split(" "), listener]);
}

/** Nothing waits for a link to come back, except a stop. */
export function send(request) {
  if (isLive) socket.send(JSON.stringify(request));
}

export function sendStop() {
  stopIsOwed = true;
  send({ do: "stop" });
}

export function upload(file) {
  const own = open("job");
  own.onopen = () => [file.name, file].forEach((part) => own.send(part));
}

function open(name) {
  return new WebSocket(new URL(name, location.href).href.replace(/^http/, "ws"));
}

export function connect() {
  socket = open("link");
  socket.onmessage = (event) => receive(JSON.parse(event.data));
  socket.onclose = lose;
  expectNews();
}

function expectNews() {
  clearTimeout(watchdog);
  watchdog = setTimeout(lose, 1000 * (shown.robot?.silence ?? 30));
}

function receive(update) {
  if (update.ended) return lose(update);
  if (update.robot && shown.robot) {
    if (update.robot.session !== shown.robot.session) return location.reload();
    delete update.robot;
  }
  const isBack = !isLive;
  isLive = true;
  if (isBack && stopIsOwed) sendStop();
  if (update.stopped) stopIsOwed = false;
  send({ do: "seen" });
  publish(update);
  expectNews();
}

function lose({ ended } = {}) {
  clearTimeout(watchdog);
  socket.onmessage = socket.onclose = null;
  socket.close();
  setTimeout(connect, RETRY_MS);
  if (!isLive) return;
  isLive = false;
  const silent = "Stop cannot reach the robot from here. Once the view notices, it ends a drag or a walk, and holds a job. Trying again...";
  publish({ state: { title: "Not connected", tone: "bad", advice: ended ?? silent, message: "", can: {}, halts: -1 } });
}

function publish(update) {
  Object.assign(shown, update);
  for (const [names, listener] of listeners) {
    if (shown.robot && names.some((name) => name in update)) listener();
  }
}
