// A line chart. The pointer or the arrow keys read off its values.
import { h, svg } from "../lib/dom.js";
import { number } from "../lib/format.js";

/**
 * @typedef {object} Chart
 * @property {string} xName
 * @property {string} yName
 * @property {number[]} x
 * @property {(number | null)[]} y Null leaves a gap.
 * @property {boolean} [logarithmic]
 * @property {boolean} [fromEnd] Whether the last point is read off first.
 * @property {[number[], number[]]} [band] The least and the greatest value at each point.
 * @property {(index: number) => string} [remark] What else to say of a point.
 */

const BOX = { width: 480, height: 390, left: 56, right: 460, top: 10, bottom: 346 };
const DOTTED_MOST = 40;
const compact = new Intl.NumberFormat("en-US", { notation: "compact", maximumSignificantDigits: 4 });

/**
 * Round values that span the given ones.
 * @param {number[]} values
 * @param {number} finest The least step.
 */
function ticksFor(values, finest = 0) {
  const [low, high] = [Math.min(...values), Math.max(...values)];
  const rough = (high - low || Math.abs(high) || 1) / 6;
  const unit = 10 ** Math.floor(Math.log10(rough));
  const step = Math.max(finest, unit * ([1, 2, 5].find((factor) => factor * unit >= rough) ?? 10));
  const first = Math.floor(low / step);
  return Array.from({ length: Math.max(Math.ceil(high / step) - first, 1) + 1 }, (_, i) => (first + i) * step);
}

/** @param {number} value */
function tickText(value) {
  const size = Math.abs(value);
  if (size >= 1e15 || (size && size < 1e-3)) return Number(value.toPrecision(2)).toExponential();
  return size >= 1e4 ? compact.format(value) : String(Number(value.toPrecision(6)));
}

/**
 * @param {number[]} ticks
 * @param {number} from
 * @param {number} to
 * @returns {(value: number) => number}
 */
function scale(ticks, from, to) {
  return (value) => from + ((to - from) * (value - ticks[0])) / (ticks[ticks.length - 1] - ticks[0]);
}

/**
 * The runs of points between gaps, as lists of indices.
 * @param {(number | null)[]} y
 */
function runsOf(y) {
  /** @type {number[][]} */
  const runs = [];
  y.forEach((value, i) => {
    if (value === null) return;
    if (i === 0 || y[i - 1] === null) runs.push([]);
    runs[runs.length - 1].push(i);
  });
  return runs;
}

/**
 * Needs at least one point that is no gap.
 * @param {Chart} chart
 */
export function lineChart({ xName, yName, x, y, logarithmic, fromEnd, band, remark }) {
  const runs = runsOf(y);
  const points = runs.flat();
  const values = /** @type {number[]} */ (y);
  const warp = logarithmic ? Math.log10 : Number;
  const xTicks = ticksFor(x, x.every(Number.isInteger) ? 1 : 0);
  const heights = [values, ...band ?? []].flatMap((series) => points.map((i) => warp(series[i])));
  const yTicks = ticksFor(heights, logarithmic ? 1 : 0);
  const across = scale(xTicks, BOX.left, BOX.right);
  const up = scale(yTicks, BOX.bottom, BOX.top);
  /** @type {(series: number[], indices: number[]) => string} */
  const trace = (series, indices) => indices.map((i) => `${across(x[i])},${up(warp(series[i]))}`).join(" ");
  /** @type {(i: number, radius: number) => Element} */
  const dot = (i, radius) => svg("circle", { cx: across(x[i]), cy: up(warp(values[i])), r: radius });

  const cursor = svg("g", { class: "cursor" });
  const reading = h("p", { class: "muted reading", "aria-live": "polite" });
  let at = 0;
  /** @param {number} place Among the points. */
  const read = (place) => {
    at = Math.max(0, Math.min(place, points.length - 1));
    const i = points[at];
    cursor.replaceChildren(dot(i, 5));
    reading.textContent = `${xName} ${number(x[i])}: ${yName} ${number(values[i])}${remark?.(i) ?? ""}`;
  };

  const picture = svg("svg", {
    class: "chart",
    viewBox: `0 0 ${BOX.width} ${BOX.height}`,
    role: "img",
    tabindex: 0,
    "aria-label": `${yName} by ${xName}. The arrow keys read off values.`,
    onkeydown: (/** @type {KeyboardEvent} */ event) => {
      const place = { ArrowLeft: at - 1, ArrowRight: at + 1, Home: 0, End: points.length }[event.key];
      if (place === undefined) return;
      event.preventDefault();
      read(place);
    },
    onpointermove: (/** @type {PointerEvent} */ event) => {
      const { left, width } = picture.getBoundingClientRect();
      const gaps = points.map((i) => Math.abs(across(x[i]) - ((event.clientX - left) * BOX.width) / width));
      read(gaps.indexOf(Math.min(...gaps)));
    },
  },
  yTicks.flatMap((tick) => [
    svg("line", { x1: BOX.left, x2: BOX.right, y1: up(tick), y2: up(tick) }),
    svg("text", { x: BOX.left - 8, y: up(tick) + 4, "text-anchor": "end" }, tickText(logarithmic ? 10 ** tick : tick)),
  ]),
  xTicks.map((tick) => svg("text", { x: across(tick), y: BOX.bottom + 18, "text-anchor": "middle" }, tickText(tick))),
  svg("text", { x: (BOX.left + BOX.right) / 2, y: BOX.height - 4, "text-anchor": "middle" }, xName),
  band && runs.map((run) => svg("polygon", { points: `${trace(band[0], run)} ${trace(band[1], [...run].reverse())}` })),
  runs.map((run) => (run.length > 1 ? svg("polyline", { points: trace(values, run) }) : dot(run[0], 3))),
  points.length <= DOTTED_MOST && points.map((i) => dot(i, 3)),
  cursor);
  read(fromEnd ? points.length : 0);
  return h("div", {}, picture, reading);
}
