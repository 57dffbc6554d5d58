// Sends files. XMLHttpRequest streams each from disk and, unlike fetch, tells how far it has got.
import { inUrl } from "./address.js";
import { examine, Problem, problemOf, remember, urlOf } from "./api.js";
import { token } from "./session.js";

/** @typedef {{name: string, file: File}} Chosen A file, named by its path under the folder that takes it. */

/** From this size, it is worth asking about a conflict before sending. */
const LARGE = 16 << 20;

/**
 * @param {FileSystemEntry} entry
 * @returns {Promise<Chosen[]>}
 */
async function walk(entry) {
  if (entry.isFile) {
    const leaf = /** @type {FileSystemFileEntry} */ (entry);
    return [{ name: leaf.fullPath.slice(1), file: await new Promise((resolve, reject) => leaf.file(resolve, reject)) }];
  }
  const reader = /** @type {FileSystemDirectoryEntry} */ (entry).createReader();
  const found = [];
  for (;;) {
    /** @type {FileSystemEntry[]} */
    const entries = await new Promise((resolve, reject) => reader.readEntries(resolve, reject));
    if (!entries.length) return found.flat();
    found.push(...await Promise.all(entries.map(walk)));
  }
}

/** @param {DataTransfer} drop */
export async function droppedFiles(drop) {
  const entries = [...drop.items].flatMap((item) => item.webkitGetAsEntry() ?? []);
  return (await Promise.all(entries.map(walk))).flat();
}

/** @param {FileList} files */
export function pickedFiles(files) {
  return [...files].map((file) => ({ name: file.webkitRelativePath || file.name, file }));
}

/**
 * @param {string} folder
 * @param {Chosen} chosen
 * @param {{overwrite: boolean, signal: AbortSignal, onProgress: (sent: number) => void}} options
 */
export async function upload(folder, { name, file }, { overwrite, signal, onProgress }) {
  const present = !overwrite && file.size >= LARGE && await examine(`${folder}/${name}`, signal);
  if (present && present.size !== file.size) throw new Problem({ status: 409, detail: "It has other content." });
  const path = inUrl(`${folder}/${name}`) + (overwrite ? "?overwrite=true" : "");
  remember({ method: "PUT", path, upload: name });
  const request = new XMLHttpRequest();
  const abort = () => request.abort();
  request.open("PUT", urlOf(path));
  request.setRequestHeader("Authorization", `Bearer ${token()}`);
  request.upload.addEventListener("progress", ({ loaded }) => onProgress(loaded));
  signal.addEventListener("abort", abort);
  await new Promise((resolve) => {
    request.addEventListener("loadend", resolve);
    request.send(file);
  });
  signal.removeEventListener("abort", abort);
  if (request.status === 200 || request.status === 201) return;
  if (request.status) throw problemOf(request.status, request.getResponseHeader("Content-Type"), request.responseText);
  throw new Problem({ status: 0, detail: "The connection broke. The server may be down, or have no room for it." });
}
