// Classes in tables: each one's figures, and the confusion matrix.
import { h } from "../lib/dom.js";
import { counted, number, percent } from "../lib/format.js";
import { card, meter, table } from "../parts/widgets.js";

/** @typedef {{class: number | string, name: string | null, colour?: string} & Record<string, any>} Class */
/** @typedef {import("../lib/types.js").Report} Report */

/** A larger matrix is drawn as a picture, without its numbers. */
const TABULATED_MOST = 48;

/** @type {[string, string, (value: number) => string][]} */
const COLUMNS = [
  ["training_pixels", "_>Trained on", number],
  ["training_chips", "_>Trained on", number],
  ["test_pixels", ">Tested on", number],
  ["test_chips", ">Tested on", number],
  ["predicted_chips", ">Found", number],
  ["precision", "_>Precision", percent],
  ["f1", "_>F1", percent],
  ["recall", ">Recall", percent],
];

/** @param {Class} entry */
export function className(entry) {
  if (typeof entry.class === "string") return entry.class;
  return entry.name ? `${entry.class} ${entry.name}` : `Class ${entry.class}`;
}

/** @param {Class} entry */
export function swatch({ colour }) {
  const element = h("span", { class: "swatch", hidden: !colour });
  element.style.backgroundColor = colour ?? "";
  return element;
}

/** @param {Report} report */
export function classTable(report) {
  /** @type {Class[]} */
  const classes = report.per_class ?? [];
  const columns = COLUMNS.filter(([key]) => classes.some((entry) => entry[key]));
  const tested = columns.some(([key]) => key === "recall");
  return columns.length > 0 && card("By class", table(
    ["Class", ...columns.map(([, title]) => title), "_"],
    classes.map((entry) => [
      h("span", { class: "named", title: className(entry) }, swatch(entry), h("span", {}, className(entry))),
      ...columns.map(([key, , format]) => (entry[key] === null ? "–" : format(entry[key]))),
      tested && entry.recall !== null && meter(entry.recall, "Recall"),
    ])));
}

/** @param {number[]} counts */
function sharesOf(counts) {
  const total = counts.reduce((a, b) => a + b, 0);
  return counts.map((count) => count / (total || 1));
}

/**
 * @param {number[][]} matrix
 * @param {Class[]} classes
 */
function matrixTable(matrix, classes) {
  const head = classes.map((entry) => h("th", { scope: "col", title: className(entry) }, h("span", {}, entry.class)));
  const rows = matrix.map((counts, i) => h("tr", {},
    h("th", { scope: "row", title: className(classes[i]) }, h("span", {}, classes[i].class), swatch(classes[i])),
    sharesOf(counts).map((share, j) => {
      const title = `${className(classes[i])} as ${className(classes[j])}: ${number(counts[j])}, ${percent(share)}`;
      const cell = h("td", { class: i === j ? "right" : "wrong", title }, counts[j] || "");
      // The root lifts rare confusions into sight.
      cell.style.setProperty("--share", percent(Math.sqrt(share)));
      return cell;
    })));
  const worded = typeof classes[0].class === "string";
  return h("div", { class: "scroll" },
    h("table", { class: worded ? "matrix worded" : "matrix" },
      h("thead", {}, h("tr", {}, h("td"), head)), h("tbody", {}, rows)));
}

/** @param {number[][]} matrix */
function matrixPicture(matrix) {
  const side = matrix.length;
  const canvas = h("canvas",
    { class: "raster", width: side, height: side, role: "img", "aria-label": counted(side, "row") });
  const pixels = new ImageData(side, side);
  matrix.forEach((counts, i) => sharesOf(counts).forEach((share, j) => {
    pixels.data.set([...i === j ? [20, 150, 140] : [225, 90, 60], 255 * Math.sqrt(share)], 4 * (i * side + j));
  }));
  canvas.getContext("2d")?.putImageData(pixels, 0, 0);
  return canvas;
}

/** @param {Report} report */
export function confusion({ confusion: matrix, per_class: classes }) {
  return Boolean(matrix) && card("Confusion matrix",
    matrix.length > TABULATED_MOST ? matrixPicture(matrix) : matrixTable(matrix, classes),
    h("p", { class: "muted reading" }, "Rows are the true classes, and columns the predicted."));
}
