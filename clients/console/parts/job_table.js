// A table of jobs whose rows change in place, so that the keyboard's focus survives each update.
import { pageLink } from "../lib/address.js";
import { arrange, fill, h } from "../lib/dom.js";
import { moment } from "../lib/format.js";
import { cancel, subjectOf } from "../lib/jobs.js";
import { isLive } from "../lib/live.js";
import { activity, badge, runningTime } from "./job_state.js";
import { button, empty, tableRow } from "./widgets.js";

/** @typedef {import("../lib/types.js").Status} Status */

const COLUMNS = ["", "", "", "_>", ">", ">"];

/**
 * @param {Status} first
 * @param {import("../lib/types.js").User} me
 */
function jobRow(first, me) {
  const { jobID, processID, label, owner } = first;
  const subject = h("small", { class: "subject" }, h("code", {}, jobID.slice(-6)));
  subjectOf(jobID).then((text) => subject.append(` ${text}`), console.debug);
  const name = [
    h("a", { href: pageLink(`/jobs/${jobID}`) }, processID),
    owner !== me.name && h("span", { class: "muted" }, ` ${owner}`),
    label && h("a", { class: "tag", href: pageLink("/jobs", { label, owner: owner === me.name ? "" : owner }) }, label),
    subject,
  ];
  const stop = isLive(first) &&
    button("Cancel", () => cancel(jobID), { class: "quiet", "aria-label": `Cancel ${processID}` });
  const element = tableRow(COLUMNS, [name, null, null, null, moment(first.created), stop]);
  let job = first;
  /** @param {Status} status */
  const update = (status) => {
    job = status;
    fill(element.cells[1], badge(job));
    fill(element.cells[2], activity(job));
    fill(element.cells[3], h("span", { class: "muted" }, [job.device, runningTime(job)].filter(Boolean).join(" · ")));
  };
  return { element, update, state: () => job.status };
}

/**
 * @param {import("../lib/types.js").User} me
 * @param {string} ifEmpty
 */
export function jobTable(me, ifEmpty) {
  /** @type {Map<string, ReturnType<typeof jobRow>>} */
  let rows = new Map();
  /** @type {false | (() => unknown)} */
  let onMore = false;
  const body = h("tbody");
  const none = empty(ifEmpty);
  const more = button("Show more", () => onMore && onMore());
  return {
    element: h("div", {}, h("table", { class: "jobs" }, body), none, more),

    /**
     * @param {Status[]} jobs
     * @param {false | (() => unknown)} showMore
     */
    show(jobs, showMore) {
      rows = new Map(jobs.map((job) => [job.jobID, rows.get(job.jobID) ?? jobRow(job, me)]));
      for (const job of jobs) rows.get(job.jobID)?.update(job);
      arrange(body, [...rows.values()].map(({ element }) => element));
      onMore = showMore;
      none.hidden = jobs.length > 0;
      more.hidden = !showMore;
    },

    /**
     * Shows a job's progress. False if the job is not here, or has changed its state and so its place.
     * @param {Status} job
     */
    update(job) {
      const row = rows.get(job.jobID);
      if (row?.state() !== job.status) return false;
      row.update(job);
      return true;
    },
  };
}
