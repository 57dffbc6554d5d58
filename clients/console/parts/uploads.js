// Taking files from the user, and showing how their upload goes. It goes on while the user visits other pages.
import { Problem } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { bytes, counted, number } from "../lib/format.js";
import { droppedFiles, pickedFiles, upload } from "../lib/upload.js";
import { corner, messageOf, notify } from "./notices.js";
import { button, meter, row } from "./widgets.js";

/** @typedef {import("../lib/upload.js").Chosen} Chosen */
/** @typedef {{chosen: Chosen, error: unknown}} Refusal */

const AT_ONCE = 3;
const REFUSALS_SHOWN = 4;

/** Fires "change" when an upload has ended. */
export const uploads = new EventTarget();

/** Uploads take turns, which leaves the page some of the browser's six connections. */
let lastTurn = Promise.resolve();

/** @param {Chosen[]} files */
export function topNames(files) {
  return [...new Set(files.map(({ name }) => name.split("/")[0]))];
}

/**
 * @param {string} folder
 * @param {Chosen[]} files
 * @param {{overwrite: boolean, signal: AbortSignal, show: (done: number, sent: number) => void}} options
 */
async function sendAll(folder, files, { overwrite, signal, show }) {
  /** @type {Refusal[]} */
  const refusals = [];
  let next = 0;
  let done = 0;
  let sent = 0;
  const work = async () => {
    while (next < files.length && !signal.aborted) {
      const chosen = files[next++];
      let mine = 0;
      /** @param {number} size */
      const onProgress = (size) => {
        sent += size - mine;
        mine = size;
        show(done, sent);
      };
      await upload(folder, chosen, { overwrite, signal, onProgress })
        .catch((error) => refusals.push({ chosen, error }));
      done++;
      onProgress(chosen.file.size);
    }
  };
  await Promise.all(Array.from({ length: AT_ONCE }, work));
  return refusals;
}

/**
 * Lists what was not stored, and resolves to what the user wants sent again, if anything.
 * @param {HTMLElement} panel
 * @param {Refusal[]} refusals
 * @param {boolean} replacing Whether the user has agreed to that, so that a conflict has another cause.
 * @returns {Promise<{files: Chosen[], overwrite: boolean} | null>}
 */
function askAgain(panel, refusals, replacing) {
  /** @param {Refusal} refusal */
  const exists = ({ error }) => error instanceof Problem && error.status === 409;
  const overwrite = !replacing && refusals.every(exists);
  const files = refusals.map(({ chosen }) => chosen);
  const reasons = refusals.slice(0, REFUSALS_SHOWN).map(({ chosen, error }) =>
    h("li", {}, h("b", {}, chosen.name), !overwrite && `: ${messageOf(error)}`));
  const summary = `${counted(files.length, "file")} ${overwrite ? "would replace other content" : "failed to upload"}`;
  return new Promise((resolve) => {
    fill(panel, h("p", { class: "note bad", role: "alert" }, summary), h("ul", {}, reasons), row(
      button(overwrite ? "Replace" : "Try again", () => resolve({ files, overwrite: overwrite || replacing })),
      button("Skip", () => resolve(null))));
  });
}

/**
 * Resolves to whether every file was stored.
 * @param {string} folder
 * @param {Chosen[]} files
 * @param {boolean} overwrite
 * @returns {Promise<boolean>}
 */
export async function startUpload(folder, files, overwrite = false) {
  if (!files.length) throw new Error("There are no files in that.");
  const names = topNames(files);
  const title = names.length === 1 ? names[0] : counted(files.length, "file");
  const total = files.reduce((sum, { file }) => sum + file.size, 0);
  const stop = new AbortController();
  const bar = meter(0, "Uploaded");
  const state = h("span", { class: "muted" }, "Waiting");
  const panel = h("div", { class: "card upload" }, h("b", {}, title), bar,
    row(state, button("Stop", () => stop.abort(), { class: "quiet" })));
  /** @type {(done: number, sent: number) => void} */
  const show = (done, sent) => {
    bar.value = total ? sent / total : 1;
    state.textContent = `${bytes(sent)} of ${bytes(total)} · ${number(done)} of ${counted(files.length, "file")}`;
  };
  corner.append(panel);
  addEventListener("beforeunload", (event) => event.preventDefault(), { signal: stop.signal });
  const turn = lastTurn.then(() => sendAll(folder, files, { overwrite, signal: stop.signal, show }));
  lastTurn = turn.then(() => undefined);
  const refusals = await turn;
  const stopped = stop.signal.aborted;
  stop.abort();
  uploads.dispatchEvent(new Event("change"));
  if (!stopped && !refusals.length) {
    fill(panel, h("p", { role: "status" }, "Uploaded ", h("b", {}, title)));
    setTimeout(() => panel.remove(), 3000);
    return true;
  }
  const again = !stopped && await askAgain(panel, refusals, overwrite);
  panel.remove();
  return again ? startUpload(folder, again.files, again.overwrite) : false;
}

/**
 * @param {HTMLElement} element
 * @param {(files: Chosen[]) => unknown} take
 */
export function acceptDrops(element, take) {
  element.addEventListener("dragover", (event) => {
    if (event.dataTransfer?.types.includes("Files")) element.classList.add("dropping");
  });
  element.addEventListener("dragleave", () => element.classList.remove("dropping"));
  element.addEventListener("drop", ({ dataTransfer }) => {
    element.classList.remove("dropping");
    if (dataTransfer?.types.includes("Files")) droppedFiles(dataTransfer).then(take).catch(notify);
  });
}

/** @param {(files: Chosen[]) => unknown} take */
export function uploadButtons(take) {
  return ["Upload files", "Upload a folder"].map((label, forFolder) => {
    const input = h("input", { type: "file", multiple: true, webkitdirectory: Boolean(forFolder), hidden: true });
    input.addEventListener("change", () => {
      Promise.resolve(pickedFiles(/** @type {FileList} */ (input.files))).then(take).catch(notify);
      input.value = "";
    });
    return h("span", {}, button(label, () => input.click(), { class: forFolder ? "" : "primary" }), input);
  });
}
