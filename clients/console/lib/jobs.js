// Submitting, following and ending jobs, and finding their outputs.
import { lastName } from "./address.js";
import { examine, get, Problem, send } from "./api.js";
import { isLive, listen } from "./live.js";
import { repeat, throttled } from "./timing.js";

/** @typedef {import("./types.js").Status} Status */
/** @typedef {import("./types.js").Order} Order */

/**
 * @param {string} process
 * @param {Order} order
 * @returns {import("./types.js").Call}
 */
export function execution(process, order) {
  return { method: "POST", path: `/processes/${process}/execution`, headers: { Prefer: "respond-async" }, json: order };
}

/**
 * @param {string} process
 * @param {Order} order
 * @returns {Promise<Status>}
 */
export async function submit(process, order) {
  return (await send(execution(process, order))).json();
}

/**
 * Cancels a live job, or deletes an ended one.
 * @param {string} id
 * @returns {Promise<Status>}
 */
export async function dismiss(id) {
  return (await send({ method: "DELETE", path: `/jobs/${id}` })).json();
}

/**
 * Spares a job that has just finished.
 * @param {string} id
 */
export async function cancel(id) {
  await send({ method: "DELETE", path: `/jobs/${id}?live=true` });
}

/**
 * The name of the first file that a job reads, which tells it from the rest of its batch.
 * @param {string} id
 */
export async function subjectOf(id) {
  const { inputs } = await (await send({ path: `/jobs/${id}/definition`, unlisted: true })).json();
  const first = [Object.values(inputs)[0]].flat()[0];
  const address = first?.stack?.[0] ?? first;
  if (typeof address !== "string" || !address.includes("/")) return "";
  const result = address.match(/^\/jobs\/[^/]*([^/]{6})\/results\/(.+)/);
  return result ? `${result[2]} of ${result[1]}` : lastName(address).replace(/%(25|23|3F)/g, decodeURIComponent);
}

/**
 * Calls `show` with each status of a job, from the given one to its last.
 * @param {Status} job
 * @param {(job: Status) => void} show
 * @param {AbortSignal} signal
 */
export function follow(job, show, signal) {
  let heard = false;
  /** @param {Status} status */
  const take = (status) => {
    if (isLive(job)) show(job = status);
  };
  const ask = throttled(async () => {
    heard = false;
    const status = isLive(job) && await get(`/jobs/${job.jobID}`, signal).catch((error) => {
      if (error instanceof Problem && error.status === 404) return { ...job, status: "dismissed" };
      throw error;
    });
    if (status && (!heard || !isLive(status))) take(status);
  });
  show(job);
  ask();
  listen((status) => {
    if (!status) ask();
    if (status?.jobID !== job.jobID) return;
    heard = true;
    take(status);
  }, signal);
  // Events tell of neither a new place in the queue nor another user's job.
  repeat(() => {
    if (!heard) ask();
    heard = false;
  }, signal);
}

/**
 * The files that a successful job made. Its results are read only where they are a document: for some orders they
 * are the files themselves.
 * @param {string} id
 * @param {import("./types.js").Process} process
 * @param {Order} order
 * @param {AbortSignal} [signal]
 * @returns {Promise<import("./types.js").Output[]>}
 */
export async function outputsOf(id, process, order, signal) {
  const offered = order.outputs ??
    (order.response === "raw" ? process.outputs : await get(`/jobs/${id}/results`, signal));
  const names = Object.keys(process.outputs).filter((name) => name in offered && name !== "report");
  const found = await Promise.all(names.map(async (name) => {
    const path = `/jobs/${id}/results/${name}`;
    const file = await examine(path, signal);
    return file ? [{ name, path, ...file }] : [];
  }));
  return found.flat();
}
