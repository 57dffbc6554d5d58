// One file. A raster is drawn by a job of `inspect`, which is deleted afterwards. Text is shown as text.
import { asInput, inUrl } from "../lib/address.js";
import { get, readStart } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { download, localName } from "../lib/download.js";
import { bytes } from "../lib/format.js";
import { dismiss, follow, submit } from "../lib/jobs.js";
import { isLive } from "../lib/live.js";
import { activity } from "../parts/job_state.js";
import { useButton } from "../parts/next_input.js";
import { failure } from "../parts/notices.js";
import { curlButton } from "../parts/requests.js";
import { button, card, empty, guarded, heading } from "../parts/widgets.js";
import { allFigures } from "../pictures/figures.js";
import { pictures } from "../pictures/results.js";

/** @typedef {import("../lib/types.js").Output} Output */

const TEXT = /\.(txt|hdr|csv|json|xml|md|log|html?|svg)$/i;
const NO_RASTER = /\.(safetensors|zip|tar|t?gz)$|\/results\/model$/i;
const HAS_VARIABLES = /\.(mat|h5|hdf5?|he5|nc4?)$/i;

/** A preview reads the whole file, so a larger one waits to be asked for. */
const DRAWN_UNASKED = 2e9;

/**
 * @param {string} address
 * @param {HTMLElement} place
 * @param {AbortSignal} signal
 */
async function drawPreview(address, place, signal) {
  let job = await submit("inspect", { inputs: { image: address }, run: { label: "console preview" } });
  try {
    await new Promise((resolve) => {
      if (signal.aborted) resolve(null);
      signal.addEventListener("abort", resolve);
      follow(job, (status) => {
        job = status;
        if (isLive(job)) fill(place, card("Drawing the preview", activity(job)));
        else resolve(null);
      }, signal);
    });
    const report = await get(`/jobs/${job.jobID}/results/report`, signal);
    const preview = { name: "preview", path: `/jobs/${job.jobID}/results/preview`, type: "image/png", size: 0 };
    fill(place, await pictures(report, [preview], signal), allFigures(report));
  } finally {
    // For a live job, the first request cancels and the second deletes.
    if (isLive(job)) await dismiss(job.jobID).catch(console.debug);
    await dismiss(job.jobID).catch(console.debug);
  }
}

/**
 * @param {Output} file
 * @param {HTMLInputElement} variable
 * @param {AbortSignal} signal
 */
function rasterView({ path, size }, variable, signal) {
  const place = h("div", { class: "stack" });
  const draw = () => drawPreview(asInput(path) + (variable.value && `#${variable.value}`), place, signal)
    .catch((error) => fill(place, failure(error)));
  if (size < DRAWN_UNASKED) draw();
  else fill(place, empty("A preview reads the whole file. ", button("Draw it", draw)));
  return [
    HAS_VARIABLES.test(path) && h("form", { class: "row", onsubmit: guarded(draw) },
      h("label", { class: "row" }, "Variable", variable), h("button", {}, "Draw")),
    place,
  ];
}

/**
 * @param {Output} file
 * @param {AbortSignal} signal
 */
async function textView(file, signal) {
  const { text, cut } = await readStart(file, signal);
  return card(cut ? "The start of the file" : "Contents", h("pre", { class: "code" }, text));
}

/**
 * @param {Output} file
 * @param {Node} origin Where it lies.
 * @param {AbortSignal} signal
 */
export async function filePage(file, origin, signal) {
  const { path, name, size, type } = file;
  const isText = TEXT.test(path) || type.startsWith("text/");
  const isRaster = /\.hdr$/i.test(path) || !(isText || NO_RASTER.test(path) || type === "application/zip");
  const variable = h("input", { placeholder: "The only one", spellcheck: "false" });
  return h("div", {},
    heading(name, [origin, ` · ${bytes(size)}`],
      useButton(path, { variable: () => variable.value, attributes: { class: "primary" } }),
      button("Download", () => download(file)),
      curlButton(() => ({ path: inUrl(path), saveAs: localName(file) }))),
    h("div", { class: "stack" },
      isRaster && rasterView(file, variable, signal),
      isText && await textView(file, signal),
      !isRaster && !isText && empty("This kind of file has no preview.")));
}
