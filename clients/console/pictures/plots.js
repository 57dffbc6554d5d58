// The charts that a report's figures give. Each is false where the report lacks its figures.
import { number, percent } from "../lib/format.js";
import { card } from "../parts/widgets.js";
import { lineChart } from "./chart.js";

/** @typedef {import("../lib/types.js").Report} Report */

/** @param {unknown[]} values */
function countUp(values) {
  return values.map((_, i) => i + 1);
}

/** @param {Report} report */
export function lossCurve(report) {
  /** @type {{step: number, loss: number | null}[]} */
  const curve = report.loss_curve ?? [];
  const y = curve.map(({ loss }) => loss);
  return y.some((loss) => loss !== null) && card("Training loss",
    lineChart({ xName: "Step", yName: "loss", x: curve.map(({ step }) => step), y, fromEnd: true }));
}

/** @param {Report} report */
export function eigenvalues(report) {
  /** @type {number[]} */
  const y = report.eigenvalues ?? [];
  /** @type {number[] | undefined} */
  const shares = report.explained_variance_ratio;
  const logarithmic = Math.min(...y) > 0 && Math.max(...y) > 30 * Math.min(...y);
  /** @param {number} i */
  const remark = (i) => (shares
    ? ` · ${percent(shares[i])} of the variance, ${percent(shares.slice(0, i + 1).reduce((a, b) => a + b))} so far`
    : "");
  return y.length > 0 && card(logarithmic ? "Eigenvalues, on a log scale" : "Eigenvalues",
    lineChart({ xName: "Component", yName: "eigenvalue", x: countUp(y), y, logarithmic, remark }));
}

/** @param {Report} report */
export function spectrum({ mean, min, max, wavelengths, bad_bands: bad }) {
  if (!Array.isArray(mean) || mean.length < 2) return false;
  const y = mean.map((value, i) => (bad.includes(i + 1) ? null : value));
  const measured = wavelengths?.every(Number.isFinite);
  return y.some((value) => value !== null) && card("Mean spectrum and range", lineChart({
    xName: measured ? "Wavelength (nm)" : "Band",
    yName: "mean",
    x: measured ? wavelengths : countUp(y),
    y,
    band: [min, max],
    remark: (i) => `, from ${number(min[i])} to ${number(max[i])}${measured ? ` · band ${i + 1}` : ""}`,
  }));
}
