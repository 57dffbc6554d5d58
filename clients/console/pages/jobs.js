// The devices, the queue and the jobs that have ended, kept up to date.
import { pageLink, queryOf } from "../lib/address.js";
import { getPage, send } from "../lib/api.js";
import { summaries } from "../lib/catalog.js";
import { h } from "../lib/dom.js";
import { listen } from "../lib/live.js";
import { repeat, throttled } from "../lib/timing.js";
import { deviceCards } from "../parts/devices.js";
import { confirmed } from "../parts/dialogs.js";
import { STATE_NAMES } from "../parts/job_state.js";
import { jobTable } from "../parts/job_table.js";
import { button, card, heading } from "../parts/widgets.js";

/** @typedef {import("../lib/types.js").Status} Status */

const ENDED = ["successful", "failed", "dismissed"];
const PAGE = 25;
const LIST_MOST = 1000;

/**
 * @param {URLSearchParams} query
 * @param {boolean} administrator
 */
async function filters(query, administrator) {
  /** @type {(name: string, label: string, choices: string[][]) => HTMLElement} */
  const select = (name, label, choices) => h("select", { name, "aria-label": label },
    choices.map(([value, text]) => h("option", { value, selected: value === query.get(name) }, text)));
  const owner = query.get("owner") ?? "*";
  const owners = [["", "Mine"], ["*", "Everyone's"], ...owner === "*" ? [] : [[owner, owner]]];
  const outcomes = Object.entries(STATE_NAMES).filter(([name]) => ENDED.includes(name));
  const form = h("form", { class: "row filters", role: "search" },
    administrator && select("owner", "Owner", owners),
    select("processID", "Process", [["", "Any process"], ...(await summaries()).map(({ id }) => [id, id])]),
    select("status", "Outcome", [["", "Any outcome"], ...outcomes]),
    h("input", { name: "label", value: query.get("label") ?? "", placeholder: "Label", "aria-label": "Label" }),
    h("button", {}, "Filter"));
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    location.hash = pageLink("/jobs", /** @type {Record<string, string>} */ (Object.fromEntries(new FormData(form))));
  });
  return form;
}

/**
 * @param {string} label
 * @param {string | null} owner
 */
async function cancelBatch(label, owner) {
  if (await confirmed(`Cancel the jobs labelled ${label}?`, "Ended jobs keep their results.", "Cancel them")) {
    await send({ method: "DELETE", path: `/jobs${queryOf({ label, owner })}` });
  }
}

/** @type {import("../lib/types.js").Page} */
export async function jobsPage({ query, signal, me }) {
  const [owner, label, processID] = ["owner", "label", "processID"].map((name) => query.get(name));
  const queue = jobTable(me, "Nothing is running or waiting.");
  const ended = jobTable(me, "No job has ended yet.");
  const depth = { queue: PAGE, ended: PAGE };
  /** @type {Status[]} */
  let live = [];

  /** @type {(status: string, most: number) => Promise<{jobs: Status[], more: boolean}>} */
  async function list(status, most) {
    /** @type {Status[]} */
    const jobs = [];
    /** @type {string | undefined} */
    let path = `/jobs${queryOf({ status, owner, label, processID, limit: Math.min(most, LIST_MOST) })}`;
    while (path && jobs.length < most) {
      const reply = /** @type {{page: {jobs: Status[]}, next?: string}} */ (await getPage(path, signal));
      jobs.push(...reply.page.jobs);
      path = reply.next;
    }
    return { jobs, more: Boolean(path) };
  }

  /** @param {"queue" | "ended"} which */
  const deepen = (which) => () => {
    depth[which] *= 4;
    return load();
  };

  async function load() {
    const [running, waiting, past] = await Promise.all([
      list("running", LIST_MOST), list("accepted", LIST_MOST), list(query.get("status") ?? ENDED.join(), depth.ended)]);
    waiting.jobs.reverse().sort((a, b) => (a.position ?? 0) - (b.position ?? 0));
    live = [...running.jobs.reverse(), ...waiting.jobs];
    queue.show(live.slice(0, depth.queue), live.length > depth.queue && deepen("queue"));
    ended.show(past.jobs, past.more && deepen("ended"));
  }

  const reload = throttled(load);
  listen((status) => {
    if (!status || !queue.update(status)) reload();
  }, signal);
  // Events tell of neither a new place in the queue nor other users' jobs.
  repeat(() => (owner || live.some(({ status }) => status === "accepted")) && reload(), signal);
  const [devices, form] = await Promise.all([deviceCards(signal), filters(query, me.administrator), load()]);
  return h("div", {},
    heading("Jobs", null, form),
    h("div", { class: "stack" },
      devices,
      card("Queue", queue.element,
        label && button("Cancel all with this label", () => cancelBatch(label, owner), { class: "danger" })),
      card("Ended", ended.element)));
}
