// A report's numbers: the few that matter most, and all of them.
import { h } from "../lib/dom.js";
import { number, percent, plain } from "../lib/format.js";
import { facts, folded, table } from "../parts/widgets.js";

/** @typedef {import("../lib/types.js").Report} Report */

const VALUES_SHOWN = 24;
const DRAWN = ["confusion", "per_class", "loss_curve"];

/** @type {(value: number) => string} */
const fourPlaces = (value) => value.toFixed(4);

/** @type {(shares: number[]) => string} */
const totalShare = (shares) => percent(shares.reduce((a, b) => a + b, 0));

/**
 * A member of the report, its title and its form.
 * @type {[string, string, (value: any, report: Report) => string][]}
 */
const HEADLINES = [
  ["overall_accuracy", "Overall accuracy", percent],
  ["average_accuracy", "Average accuracy", percent],
  ["kappa", "Kappa", fourPlaces],
  ["nearest_label_accuracy", "Nearest-label baseline", percent],
  ["training_accuracy", "Training accuracy", percent],
  ["recognized_chips", "Chips", number],
  ["unknown_chips", "Unknown", number],
  ["components", "Components", number],
  ["explained_variance_ratio", "Variance explained", totalShare],
  ["exact", "Solution", (exact) => (exact ? "exact" : "approximate")],
  ["pixels", "Pixels", number],
  ["width", "Size", (width, { height }) => `${width} × ${height}`],
  ["width", "Bands", (_, { bands }) => number(bands)],
  ["type", "Type", String],
  ["format", "Format", String],
  ["crs", "CRS", String],
  ["spacecraft", "Spacecraft", String],
  ["date", "Date", String],
  ["quantity", "Quantity", String],
  ["angle", "Scale", (_, { scale }) => fourPlaces(scale)],
  ["angle", "Rotation", (angle) => `${Number(angle.toFixed(3))}°`],
  ["standard_error", "Standard error", (error) => `${error.toFixed(2)} px`],
  ["overlap", "Overlap", percent],
  ["confidence", "Confidence", percent],
];

/** @param {Report} report */
export function headlines(report) {
  const items = HEADLINES.filter(([key]) => (report[key] ?? null) !== null).map(([key, title, format]) => {
    const { runs, mean, deviation } = report.repeats ?? {};
    const repeated = Number.isFinite(mean?.[key]) &&
      h("small", {}, `${format(mean[key], report)} ± ${format(deviation[key], report)} over ${runs.length} runs`);
    return h("div", {}, h("dt", {}, title), h("dd", {}, format(report[key], report), repeated));
  });
  return items.length > 0 && h("dl", { class: "card headlines" }, items);
}

/**
 * A list of objects, with a column for each of their members.
 * @param {Record<string, unknown>[]} records
 */
export function recordTable(records) {
  const keys = [...new Set(records.flatMap(Object.keys))];
  const titles = keys.map((key) => (records.some((record) => typeof record[key] === "number") ? `>${key}` : key));
  return table(titles, records.map((record) => keys.map((key) => plain(record[key]))));
}

/** @param {unknown} value */
function figure(value) {
  if (!Array.isArray(value)) return plain(value);
  if (value.length > VALUES_SHOWN) return `${plain(value.slice(0, 4))} and ${number(value.length - 4)} more`;
  return value[0]?.constructor === Object ? recordTable(value) : plain(value);
}

/** @param {Report} report */
export function allFigures(report) {
  const others = Object.entries(report).filter(([key, value]) => value !== null && !DRAWN.includes(key));
  return folded("All figures", () => facts(others.map(([key, value]) => [key, figure(value)])));
}
