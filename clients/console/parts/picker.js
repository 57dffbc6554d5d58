// The dialog that picks a file, a folder or a job's output for an input.
import { lastName } from "../lib/address.js";
import { get } from "../lib/api.js";
import { processOf } from "../lib/catalog.js";
import { fill, h } from "../lib/dom.js";
import { moment } from "../lib/format.js";
import { outputsOf } from "../lib/jobs.js";
import { isLive } from "../lib/live.js";
import { openDialog } from "./dialogs.js";
import { badge } from "./job_state.js";
import { listing, ROOT_NAMES, trail } from "./listing.js";
import { failure } from "./notices.js";
import { startUpload, uploadButtons } from "./uploads.js";
import { button, empty, folded, row } from "./widgets.js";

/** The next input is most often beside the last. */
let lastFolder = "/files";

/**
 * A live job offers all that it may make, since another can be queued behind it.
 * @param {import("../lib/types.js").Status} job
 */
async function outputNames(job) {
  const [process, order] = await Promise.all([processOf(job), get(`/jobs/${job.jobID}/definition`)]);
  const names = isLive(job)
    ? Object.keys(order.outputs ?? process.outputs)
    : (await outputsOf(job.jobID, process, order)).map(({ name }) => name);
  return names.filter((name) => !/^report$|preview$/.test(name));
}

/** @param {(path: string) => void} pick */
async function results(pick) {
  /** @type {{jobs: import("../lib/types.js").Status[]}} */
  const { jobs } = await get("/jobs?status=successful,running,accepted&limit=50");
  const items = jobs.map((job) => {
    /** @param {string} name */
    const offer = (name) => button(name, () => pick(`/jobs/${job.jobID}/results/${name}`));
    const about = [job.processID, job.label, moment(job.created)].filter(Boolean).join(" · ");
    return folded([about, " ", h("code", { class: "muted" }, job.jobID.slice(-6))], async () => {
      const names = await outputNames(job);
      return row(badge(job), names.length ? names.map(offer) : "It gives nothing that a process takes.");
    });
  });
  return items.length ? h("div", { class: "requests" }, items) : empty("No job has results yet.");
}

/**
 * @param {string} title
 * @param {(path: string) => void} take
 */
export async function openPicker(title, take) {
  const content = h("div", { class: "stack picker" });
  const tabs = Object.entries(ROOT_NAMES).map(([root, name]) => button(name, () => open(root), { value: root }));
  const dialog = openDialog(title, h("div", { class: "tabs" }, tabs), content);
  /** @param {string} path */
  const pick = (path) => {
    dialog.close();
    take(path);
  };
  /** @type {(path: string, name: string) => HTMLElement} */
  const opener = (path, name) => button(name, () => open(path), { class: "link" });

  /** @param {string} folder */
  async function entries(folder) {
    const list = await listing(folder, (path, { name, type }) => (type === "folder"
      ? [opener(path, name), button("Choose", () => pick(path), { class: "quiet", "aria-label": `Choose ${name}` })]
      : [button(name, () => pick(path), { class: "link" }), null]), "There is nothing here.");
    const takesUploads = folder.startsWith("/files");
    return [
      !ROOT_NAMES[folder] && h("p", {}, trail(folder, opener), " / ", h("b", {}, lastName(folder))),
      list,
      takesUploads && row(uploadButtons((files) => startUpload(folder, files).then(() => open(folder)))),
    ];
  }

  /** @param {string} folder */
  async function open(folder) {
    lastFolder = folder;
    for (const tab of tabs) tab.setAttribute("aria-pressed", String(folder.startsWith(tab.value)));
    const shown = await (folder === "/jobs" ? results(pick) : entries(folder)).catch(failure);
    if (lastFolder === folder) fill(content, shown);
  }

  await open(lastFolder);
}
