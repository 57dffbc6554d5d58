// Numbers, sizes and times, as people read them.

/** @param {number} value */
export function number(value) {
  const size = Math.abs(value);
  if (Number.isInteger(value) && size < 1e12) return value.toLocaleString("en-US");
  if (size < 1e-3 || size >= 1e9) return value.toExponential(2);
  return value.toLocaleString("en-US", size < 1000 ? { maximumSignificantDigits: 4 } : { maximumFractionDigits: 0 });
}

/** @param {number} share From 0 to 1. */
export function percent(share) {
  return `${(100 * share).toFixed(1)}%`;
}

/** @param {number} size */
export function bytes(size) {
  const units = ["B", "kB", "MB", "GB", "TB"];
  let unit = 0;
  while (size >= 999.5 * 1000 ** unit && unit < units.length - 1) unit++;
  return `${Number((size / 1000 ** unit).toPrecision(3))} ${units[unit]}`;
}

/** @param {number} seconds */
export function duration(seconds) {
  if (seconds < 0.9995) return `${Math.round(1000 * seconds)} ms`;
  if (seconds < 59.95) return `${seconds.toFixed(1)} s`;
  const whole = Math.round(seconds);
  if (whole < 3600) return `${Math.floor(whole / 60)} min ${whole % 60} s`;
  return `${Math.floor(whole / 3600)} h ${Math.floor((whole % 3600) / 60)} min`;
}

/** @param {string} timestamp */
export function moment(timestamp) {
  const time = new Date(timestamp);
  const today = time.toDateString() === new Date().toDateString();
  return time.toLocaleString(undefined, today ? { timeStyle: "short" } : { dateStyle: "medium", timeStyle: "short" });
}

/**
 * @param {number} count
 * @param {string} noun
 */
export function counted(count, noun) {
  return `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
}

/**
 * Any value of a JSON document, on one line.
 * @param {unknown} value
 * @returns {string}
 */
export function plain(value) {
  if (value === null || value === undefined) return "–";
  if (typeof value === "number") return number(value);
  if (typeof value === "boolean") return value ? "yes" : "no";
  if (typeof value !== "object") return String(value);
  /** @param {unknown} item */
  const inner = (item) => (item && typeof item === "object" ? `(${plain(item)})` : plain(item));
  if (Array.isArray(value)) return value.map(inner).join(", ") || "none";
  return Object.entries(value).map(([name, item]) => `${name} ${inner(item)}`).join(", ");
}
