// How a job's state is put, wherever it shows.
import { h } from "../lib/dom.js";
import { duration } from "../lib/format.js";
import { meter } from "./widgets.js";

/** @typedef {import("../lib/types.js").Status} Status */

export const STATE_NAMES = {
  accepted: "Waiting",
  running: "Running",
  successful: "Done",
  failed: "Failed",
  dismissed: "Cancelled",
};

/** @param {Status} job */
export function badge(job) {
  return h("span", { class: `badge ${job.status}` }, STATE_NAMES[job.status]);
}

/** @param {Status} job */
export function runningTime({ started, finished }) {
  return started && finished ? duration((Date.parse(finished) - Date.parse(started)) / 1000) : "";
}

/**
 * What a job is doing, what it waits for, or why it failed.
 * @param {Status} job
 */
export function activity(job) {
  if (job.status === "running") {
    return h("div", { class: "activity" }, meter(job.progress / 100, "Progress"),
      h("span", { class: "muted" }, `${job.progress}%`, job.message && ` · ${job.message}`));
  }
  const waiting = job.status === "accepted";
  const place = waiting && job.position && h("b", {}, `No. ${job.position} in the queue. `);
  return h("span", { class: "muted" }, place, (waiting && job.waiting) || job.message);
}
