// The one stream of events from the server. It is read with fetch, since EventSource cannot send a token.
import { send } from "./api.js";
import { sleep } from "./timing.js";

/** @typedef {import("./types.js").Status} Status */

/** @type {Set<(status?: Status) => void>} */
const listeners = new Set();

/** Whether the server answers, and the ids of the user's jobs that wait or run. */
export const live = { connected: true, jobs: new Set() };

/** @param {Status} job */
export function isLive(job) {
  return job.status === "accepted" || job.status === "running";
}

/**
 * @param {(status?: Status) => void} listener Called with no status when events may have been missed.
 * @param {AbortSignal} [signal]
 */
export function listen(listener, signal) {
  if (signal?.aborted) return;
  listeners.add(listener);
  signal?.addEventListener("abort", () => listeners.delete(listener));
}

/** @param {Status} [status] */
function announce(status) {
  if (status) live.jobs[isLive(status) ? "add" : "delete"](status.jobID);
  for (const listener of listeners) listener(status);
}

/** @param {AbortSignal} signal */
async function readEvents(signal) {
  const { body } = await send({ path: "/events" }, signal);
  const reader = /** @type {ReadableStream} */ (body).pipeThrough(new TextDecoderStream()).getReader();
  live.connected = true;
  live.jobs.clear();
  announce();
  let rest = "";
  for (let piece = await reader.read(); !piece.done; piece = await reader.read()) {
    const events = (rest + piece.value).split("\n\n");
    rest = events.pop() ?? "";
    for (const lines of events.map((event) => event.split("\n"))) {
      const data = lines.find((line) => line.startsWith("data:"));
      if (data && lines.includes("event: status")) announce(JSON.parse(data.slice("data:".length)));
    }
  }
}

/** A hidden tab gives up its stream, since a browser opens only six connections to one server. */
export async function startLive() {
  for (;;) {
    const turn = new AbortController();
    const changed = new Promise((resolve) => {
      document.addEventListener("visibilitychange", resolve, { signal: turn.signal });
    }).then(() => turn.abort());
    if (document.hidden) await changed;
    else await readEvents(turn.signal).catch(console.debug);
    if (turn.signal.aborted) continue;
    turn.abort();
    live.connected = false;
    announce();
    await sleep(1500);
  }
}
