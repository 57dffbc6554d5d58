// A process's form. The query fills it: with inputs by name, or with the request of the job that `from` names.
import { lastName, pageLink } from "../lib/address.js";
import { get, Problem } from "../lib/api.js";
import { describe, runOptions } from "../lib/catalog.js";
import { curlCommand } from "../lib/curl.js";
import { fill, h } from "../lib/dom.js";
import { execution, submit } from "../lib/jobs.js";
import { field } from "../parts/fields.js";
import { failure, messageOf } from "../parts/notices.js";
import { curlButton } from "../parts/requests.js";
import { card, guarded, heading, prose, row } from "../parts/widgets.js";

/** @typedef {import("../parts/fields.js").Field} Field */
/** @typedef {import("../lib/types.js").Order} Order */

/** How many optional inputs show at first. A process declares its main ones early. */
const OPTIONS_SHOWN = 4;

/** What each form held when it was left, by its address, so that a look at another page loses nothing. */
const drafts = new Map();

/** @param {Field[]} fields */
function valuesOf(fields) {
  return Object.fromEntries(fields.map(({ name, read }) => [name, read()]).filter(([, value]) => value !== undefined));
}

/**
 * Shows the defaults as the present choices leave them. One preset may make a choice that has its own.
 * @param {Field[]} fields
 */
function showDefaults(fields) {
  const defaults = Object.fromEntries(fields.map(({ name, input }) => [name, input.schema.default]));
  for (const { name, input, read } of fields) {
    Object.assign(defaults, input.presets?.[String(read() ?? defaults[name])]);
  }
  for (const { name, showDefault } of fields) showDefault(defaults[name]);
}

/** @param {Field[]} fields */
function grid(fields) {
  return h("div", { class: "fields" }, fields.map(({ element }) => element));
}

/**
 * @param {string} title
 * @param {Field[]} fields
 */
function foldedFields(title, fields) {
  const open = Object.keys(valuesOf(fields)).length > 0;
  return fields.length > 0 && h("details", { class: "card", open }, h("summary", {}, title), grid(fields));
}

/**
 * @param {import("../lib/types.js").Process} process
 * @param {Order["outputs"]} wanted
 */
function outputChoice(process, wanted) {
  const boxes = Object.keys(process.outputs).map((name) =>
    h("input", { type: "checkbox", value: name, checked: !wanted || name in wanted }));
  const labels = boxes.map((box) => h("label", { class: "check" }, box,
    h("b", {}, box.value), h("span", { class: "muted" }, prose(process.outputs[box.value].description))));
  const read = () => {
    const names = boxes.filter((box) => box.checked).map((box) => box.value);
    // The server would take an empty choice for all.
    if (names.length === boxes.length) return undefined;
    return Object.fromEntries((names.length ? names : ["report"]).map((name) => [name, {}]));
  };
  return { element: h("details", { class: "card", open: Boolean(wanted) }, h("summary", {}, "Outputs"), labels), read };
}

/**
 * @param {import("../lib/types.js").Visit} visit
 * @returns {Promise<Order>}
 */
async function firstOrder({ query, signal }) {
  const job = query.get("from");
  return drafts.get(location.hash) ??
    (job ? get(`/jobs/${encodeURIComponent(job)}/definition`, signal) : { inputs: Object.fromEntries(query) });
}

/** @type {import("../lib/types.js").Page} */
export async function runPage(visit) {
  const here = location.hash;
  const [process, options, given] =
    await Promise.all([describe(lastName(visit.path)), runOptions(), firstOrder(visit)]);
  const inputs = Object.entries(process.inputs).map(([name, input]) => field(name, input, given.inputs[name]));
  const run = Object.entries(options).map(([name, input]) => field(name, input, given.run?.[name]));
  const outputs = outputChoice(process, given.outputs);
  const early = inputs.filter(({ input }) => !input.minOccurs).slice(0, OPTIONS_SHOWN);
  const main = [...inputs.filter(({ input }) => input.minOccurs), ...early];
  const command = h("pre", { class: "code", "aria-label": "The request" });
  const outcome = h("div");

  /** @returns {Order} */
  function order() {
    const settings = valuesOf(run);
    const isSet = Object.keys(settings).length > 0;
    return { inputs: valuesOf(inputs), outputs: outputs.read(), run: isSet ? settings : undefined };
  }

  function refresh() {
    showDefaults(inputs);
    command.textContent = curlCommand(execution(process.id, order()));
  }

  async function start() {
    fill(outcome);
    for (const { showError } of [...inputs, ...run]) showError("");
    try {
      location.hash = pageLink(`/jobs/${(await submit(process.id, order())).jobID}`);
    } catch (error) {
      const blamed = error instanceof Problem ? error.field : "";
      const culprit = inputs.find(({ name }) => name === blamed) ?? run.find(({ name }) => `run.${name}` === blamed);
      if (culprit) culprit.showError(messageOf(error));
      else fill(outcome, failure(error));
    }
  }

  const edited = () => {
    refresh();
    drafts.set(here, order());
  };
  refresh();
  return h("div", {},
    heading(process.title, prose(process.description)),
    h("form", { class: "run", onsubmit: guarded(start), oninput: edited },
      h("div", { class: "stack" },
        card("Inputs", grid(main)),
        foldedFields("More inputs", inputs.filter((input) => !main.includes(input))),
        outputs.element,
        foldedFields("Device, priority and label", run)),
      h("div", { class: "card stack summary" },
        row(h("button", { class: "primary" }, "Run"), curlButton(() => execution(process.id, order()))),
        outcome, command)));
}
