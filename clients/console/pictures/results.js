// Chooses the pictures for a job from what its report and its outputs hold, never from the process's name.
import { readStart } from "../lib/api.js";
import { parseCsv } from "../lib/csv.js";
import { h } from "../lib/dom.js";
import { card, prose, table } from "../parts/widgets.js";
import { classTable, confusion } from "./classes.js";
import { headlines, recordTable } from "./figures.js";
import { eigenvalues, lossCurve, spectrum } from "./plots.js";
import { classMap, loadPicture, swipe } from "./rasters.js";

/** @typedef {import("../lib/types.js").Report} Report */
/** @typedef {import("../lib/types.js").Output} Output */

const ROWS_SHOWN = 200;

/**
 * @param {Report} report
 * @param {Output[]} outputs
 * @param {AbortSignal} signal
 */
async function rasters(report, outputs, signal) {
  const [preview, reference, moved] = await Promise.all([
    ["preview", "Preview"], ["reference_preview", "The reference"], ["image_preview", "The registered target"],
  ].map(([name, label]) => {
    const output = outputs.find((candidate) => candidate.name === name);
    return output && loadPicture(output, label, signal);
  }));
  if (preview && report.per_class?.[0].colour) return [classMap(preview, report.per_class)];
  const bands = report.preview_bands?.length === 3 &&
    h("p", { class: "muted reading" }, `Bands ${report.preview_bands.join(", ")} as red, green and blue.`);
  const title = report.matrix ? "Chequerboard" : "Preview";
  return [reference && moved && swipe(reference, moved), preview && card(title, preview, bands)];
}

/**
 * @param {Output} output
 * @param {AbortSignal} signal
 */
async function csvTable(output, signal) {
  const { text, cut } = await readStart(output, signal);
  const [titles, ...rows] = parseCsv(text);
  const shown = rows.slice(0, ROWS_SHOWN);
  return card(output.name[0].toUpperCase() + output.name.slice(1), table(titles, shown),
    (cut || rows.length > ROWS_SHOWN) &&
      h("p", { class: "muted reading" }, `The first ${shown.length} rows. Download it for all.`));
}

/** @param {Report} report */
function calibratedBands({ bands }) {
  return Array.isArray(bands) && card("Bands", recordTable(bands.slice(0, ROWS_SHOWN).map(
    ({ band, name, quantity, gain, offset }) => ({ band, name, quantity, gain, offset }))));
}

/**
 * @param {Report} report
 * @param {Output[]} outputs
 * @param {AbortSignal} signal
 */
export async function pictures(report, outputs, signal) {
  const tables = outputs.filter(({ type }) => type.startsWith("text/csv")).map((output) => csvTable(output, signal));
  const [drawn, ...listed] = await Promise.all([rasters(report, outputs, signal), ...tables]);
  /** @type {string[]} */
  const warnings = report.warnings ?? [];
  const charts = [confusion, lossCurve, classTable, eigenvalues, spectrum, calibratedBands].map((draw) => draw(report));
  return [
    headlines(report),
    ...warnings.map((warning) => h("p", { class: "note warn" }, prose(warning))),
    h("div", { class: "pictures" }, drawn, charts, listed),
  ];
}
