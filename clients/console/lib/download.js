// Saves files. The browser fetches them itself, by a signed link, so that they never pass through the page's memory.
import { inUrl, lastName } from "./address.js";
import { send, urlOf } from "./api.js";
import { h } from "./dom.js";

/** @type {Record<string, string>} */
const ENDINGS = {
  "image/tiff": ".tif",
  "image/png": ".png",
  "text/csv": ".csv",
  "application/zip": ".zip",
  "application/json": ".json",
};

/**
 * An output is named for its job too, or a second job's would be "classes (1).tif".
 * @param {{path: string, type: string}} file
 */
export function localName({ path, type }) {
  const job = path.match(/^\/jobs\/([^/]+)\//)?.[1];
  if (!job) return lastName(path);
  const ending = lastName(path) === "model" ? ".safetensors" : ENDINGS[type.split(";")[0]] ?? "";
  return `${lastName(path)}-${job.slice(-6)}${ending}`;
}

/** @param {{path: string, type: string}} file */
export async function download(file) {
  const link = await (await send({ method: "POST", path: `/links${inUrl(file.path)}` })).json();
  const href = urlOf(`/downloads${inUrl(file.path)}${new URL(link.href).search}`);
  h("a", { href, download: localName(file) }).click();
}

/**
 * @param {string} job
 * @param {import("./types.js").Report} report
 */
export function downloadReport(job, report) {
  const type = "application/json";
  const href = URL.createObjectURL(new Blob([JSON.stringify(report, null, 2)], { type }));
  h("a", { href, download: localName({ path: `/jobs/${job}/results/report`, type }) }).click();
  URL.revokeObjectURL(href);
}
