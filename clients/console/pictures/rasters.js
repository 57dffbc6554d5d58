// The server's previews: alone, as a class map with its legend, and as a swipe between two.
import { inUrl } from "../lib/address.js";
import { send } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { percent } from "../lib/format.js";
import { card } from "../parts/widgets.js";
import { className, swatch } from "./classes.js";

/** @typedef {import("./classes.js").Class} Class */

/**
 * A canvas has no address of its own, so whatever the bytes are, they can only ever be pixels.
 * @param {import("../lib/types.js").Output} output
 * @param {string} label
 * @param {AbortSignal} signal
 */
export async function loadPicture({ path }, label, signal) {
  const bitmap = await createImageBitmap(await (await send({ path: inUrl(path) }, signal)).blob());
  const canvas = h("canvas",
    { class: "raster", width: bitmap.width, height: bitmap.height, role: "img", "aria-label": label });
  canvas.style.setProperty("--aspect", String(bitmap.width / bitmap.height));
  contextOf(canvas).drawImage(bitmap, 0, 0);
  return canvas;
}

/** @param {HTMLCanvasElement} canvas */
function contextOf(canvas) {
  return /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d", { willReadFrequently: true }));
}

/**
 * Returns a function that fades all but one "#rrggbb" or, given none, restores the picture.
 * @param {HTMLCanvasElement} canvas
 */
function highlighter(canvas) {
  const context = contextOf(canvas);
  const whole = context.getImageData(0, 0, canvas.width, canvas.height);
  return (/** @type {string | undefined} */ colour) => {
    const data = whole.data.slice();
    const kept = parseInt(colour?.slice(1) ?? "", 16);
    for (let i = 0; colour && i < data.length; i += 4) {
      if (((data[i] << 16) | (data[i + 1] << 8) | data[i + 2]) !== kept) data[i + 3] /= 10;
    }
    context.putImageData(new ImageData(data, canvas.width), 0, 0);
  };
}

/**
 * Pressing a class in the legend shows it alone.
 * @param {HTMLCanvasElement} canvas
 * @param {Class[]} classes
 */
export function classMap(canvas, classes) {
  const highlight = highlighter(canvas);
  const total = classes.reduce((sum, { pixels = 0 }) => sum + pixels, 0);
  const keys = classes.map((entry) => {
    const key = h("button", { type: "button", "aria-pressed": "false", title: className(entry) },
      swatch(entry), h("span", {}, className(entry)), total > 0 && h("small", {}, percent(entry.pixels / total)));
    key.addEventListener("click", () => {
      const chosen = key.getAttribute("aria-pressed") === "false";
      for (const other of keys) other.setAttribute("aria-pressed", String(chosen && other === key));
      highlight(chosen ? entry.colour : undefined);
    });
    return key;
  });
  return card("Class map",
    h("div", { class: "map" }, canvas, h("div", { class: "legend", role: "group", "aria-label": "Legend" }, keys)));
}

/**
 * @param {HTMLCanvasElement} reference
 * @param {HTMLCanvasElement} moved
 */
export function swipe(reference, moved) {
  const slider = h("input", { type: "range", min: 0, max: 100, step: 0.5, value: 50, "aria-label": "Swipe" });
  const frame = h("div", { class: "swipe" }, moved, reference, slider);
  const slide = () => frame.style.setProperty("--split", `${slider.value}%`);
  frame.style.setProperty("--aspect", String(reference.width / reference.height));
  slider.addEventListener("input", slide);
  slide();
  return card("Swipe", frame,
    h("p", { class: "muted reading" }, "The reference is left of the line, and the registered target right of it."));
}
