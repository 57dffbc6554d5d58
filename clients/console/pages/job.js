// One job: its progress while it lives, and then its results.
import { inUrl, lastName, pageLink } from "../lib/address.js";
import { get, send } from "../lib/api.js";
import { FETCH, processOf } from "../lib/catalog.js";
import { fill, h } from "../lib/dom.js";
import { download, downloadReport, localName } from "../lib/download.js";
import { bytes, moment, plain } from "../lib/format.js";
import { cancel, dismiss, execution, follow, outputsOf, submit } from "../lib/jobs.js";
import { isLive } from "../lib/live.js";
import { repeat } from "../lib/timing.js";
import { confirmed } from "../parts/dialogs.js";
import { activity, badge, runningTime } from "../parts/job_state.js";
import { useButton } from "../parts/next_input.js";
import { failure } from "../parts/notices.js";
import { curlButton } from "../parts/requests.js";
import { button, card, empty, facts, folded, heading, prose, row, table } from "../parts/widgets.js";
import { allFigures } from "../pictures/figures.js";
import { pictures } from "../pictures/results.js";

/** @typedef {import("../lib/types.js").Status} Status */

/**
 * @typedef {object} Subject
 * @property {string} id
 * @property {boolean} own Addresses in another user's job name their files, so it cannot be run from here.
 * @property {import("../lib/types.js").Process} process
 * @property {import("../lib/types.js").Order} order
 */

/**
 * @param {Subject} subject
 * @param {import("../lib/types.js").Output} output
 */
function outputRow({ own, process }, output) {
  const { name, path, type, size } = output;
  /** @param {string} verb */
  const quiet = (verb) => ({ class: "quiet", "aria-label": `${verb}: ${name}` });
  const isInput = own && !/^(image\/png|text\/)/.test(type);
  return [
    own && type !== "image/png" ? h("a", { href: pageLink(path) }, name) : name,
    h("span", { class: "muted" }, prose(process.outputs[name].description)),
    bytes(size),
    row(
      isInput && useButton(path, { maker: process.id, attributes: quiet("Use as input") }),
      button("Download", () => download(output), quiet("Download")),
      curlButton(() => ({ path: inUrl(path), saveAs: localName(output) }), "curl", quiet("curl"))),
  ];
}

/**
 * @param {Subject} subject
 * @param {AbortSignal} signal
 */
async function results(subject, signal) {
  const { id, process, order } = subject;
  const path = `/jobs/${id}/results/report`;
  const [report, outputs] = await Promise.all([get(path, signal), outputsOf(id, process, order, signal)]);
  const reportRow = ["report", h("span", { class: "muted" }, process.outputs.report.description), "", row(
    button("Download", () => downloadReport(id, report), { class: "quiet", "aria-label": "Download: report" }),
    curlButton(() => ({ path }), "curl", { class: "quiet", "aria-label": "curl: report" }))];
  const rows = [...outputs.map((output) => outputRow(subject, output)), reportRow];
  return [
    // The outputs are offered even if they cannot be drawn.
    ...await pictures(report, outputs, signal).catch((error) => [failure(error)]),
    card("Outputs", table(["Name", "_What it is", ">Size", ">"], rows)),
    allFigures(report),
  ];
}

/**
 * An input's value, with links to the files that it names.
 * @param {any} value
 * @returns {import("../lib/dom.js").Leaf[]}
 */
function inputValue(value) {
  /** @type {unknown[] | undefined} */
  const list = Array.isArray(value) ? value : value?.stack;
  if (list) return list.flatMap((item, i) => [i > 0 && ", ", ...inputValue(item)]);
  if (typeof value === "number") return [String(value)];
  if (typeof value !== "string" || !/^\/(files|data|jobs)\//.test(value)) return [plain(value)];
  const target = value.match(/^\/jobs\/[^/]+/)?.[0] ?? value.split("#")[0].replaceAll("?", "%3F");
  return [h("a", { href: `#${target}` }, value)];
}

/**
 * @param {string} id
 * @param {() => boolean} growing
 * @param {AbortSignal} signal
 */
function logCard(id, growing, signal) {
  const text = h("pre", { class: "code" });
  const load = async () => {
    text.textContent = await (await send({ path: `/jobs/${id}/log` }, signal)).text() || "Nothing is logged.";
    return text;
  };
  const details = folded("Log", load);
  let stale = growing();
  repeat(() => {
    if (stale && details.open) load().catch(console.debug);
    stale = growing();
  }, signal);
  return details;
}

/**
 * @param {Subject} subject
 * @param {Status} job
 */
function actions({ id, own, process, order }, job) {
  const again = async () => {
    location.hash = pageLink(`/jobs/${(await submit(process.id, order)).jobID}`);
  };
  const remove = async () => {
    if (!await confirmed("Delete this job?", "Its results and its log cannot be brought back.", "Delete")) return;
    await dismiss(id);
    location.hash = pageLink("/jobs");
  };
  const [first] = Object.keys(order.outputs ?? process.outputs);
  const chains = isLive(job) && !/^(report|preview|predictions)$/.test(first);
  const end = isLive(job) ? button("Cancel", () => cancel(id), { class: "danger" }) : button("Delete", remove);
  if (!own || process === FETCH) return [end];
  return [
    chains && useButton(`/jobs/${id}/results/${first}`, { maker: process.id }),
    !isLive(job) && button("Run again", again),
    h("a", { class: "button", href: pageLink(`/run/${process.id}`, { from: id }) }, "Edit and run"),
    curlButton(() => execution(process.id, order)),
    end,
  ];
}

/** @type {import("../lib/types.js").Page} */
export async function jobPage({ path, signal, me }) {
  /** @type {Status} */
  let job = await get(inUrl(path), signal);
  const id = lastName(path);
  const [process, order] = await Promise.all([processOf(job), get(`/jobs/${id}/definition`, signal)]);
  const subject = { id, own: job.owner === me.name, process, order };
  const state = h("div", { class: "row", role: "status" });
  const buttons = row();
  const body = h("div", { class: "stack" });

  async function ending() {
    if (job.status === "successful") return results(subject, signal);
    return job.status === "failed" ? failure(job.exception?.detail ?? job.message) : empty("The job was cancelled.");
  }

  let shown = "";
  follow(job, (status) => {
    if (!shown || isLive(status) !== isLive(job)) fill(buttons, actions(subject, status));
    job = status;
    if (job.status !== shown) {
      const about = [!subject.own && job.owner, job.label, job.device, runningTime(job), moment(job.created)];
      if (job.expires) about.push(`kept until ${moment(job.expires)}`);
      fill(state, badge(job), about.filter(Boolean).join(" · "));
    }
    shown = job.status;
    if (isLive(job)) fill(body, h("div", { class: "card" }, activity(job)));
    else ending().catch(failure).then((content) => fill(body, content));
  }, signal);

  /** @type {[string, import("../lib/dom.js").Child][]} */
  const request = Object.entries({ ...order.inputs, ...order.run })
    .map(([name, value]) => [name, subject.own ? inputValue(value) : plain(value)]);
  request.unshift(["job", h("code", {}, id)]);
  if (job.partOf) request.push(["a step of", h("a", { href: pageLink(`/jobs/${job.partOf}`) }, job.partOf)]);
  return h("div", {},
    heading(process.title, state, buttons),
    h("div", { class: "stack" }, body,
      card("Request", facts(request)),
      logCard(id, () => isLive(job), signal)));
}
