// A folder of the user's files or of the shared data. A file has its own page.
import { inUrl, lastName, pageLink } from "../lib/address.js";
import { examine, get, send } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { download } from "../lib/download.js";
import { bytes } from "../lib/format.js";
import { confirmed } from "../parts/dialogs.js";
import { listing, ROOT_NAMES, trail } from "../parts/listing.js";
import { useButton } from "../parts/next_input.js";
import { notify } from "../parts/notices.js";
import { acceptDrops, startUpload, uploadButtons, uploads } from "../parts/uploads.js";
import { button, heading, row } from "../parts/widgets.js";
import { filePage } from "./file.js";

/** @typedef {import("../lib/types.js").Entry} Entry */

/** @type {(path: string, name: string) => HTMLElement} */
const link = (path, name) => h("a", { href: pageLink(path) }, name);

/**
 * @param {string} path
 * @param {Entry} entry
 * @param {() => unknown} refresh
 */
function entryButtons(path, { name, type }, refresh) {
  /** @param {string} verb */
  const quiet = (verb) => ({ class: "quiet", "aria-label": `${verb} ${name}` });
  const remove = async () => {
    const what = type === "folder" ? "The folder and all that it holds" : "The file";
    if (!await confirmed(`Delete ${name}?`, `${what} cannot be brought back.`, "Delete")) return;
    await send({ method: "DELETE", path: inUrl(path) + (type === "folder" ? "?recursive=true" : "") });
    await refresh();
  };
  const save = () => download({ path, type: "" });
  return row(
    type === "file" && button("Download", save, { ...quiet("Download"), class: "quiet optional" }),
    path.startsWith("/files") && button("Delete", remove, quiet("Delete")));
}

/** @param {import("../lib/types.js").User} me */
function diskUse({ usage, quotas }) {
  return `Your files and results take ${bytes(usage.disk)}${quotas.disk ? ` of ${bytes(quotas.disk)}` : ""}`;
}

/** @type {import("../lib/types.js").Page} */
async function folderPage({ path, signal }) {
  const own = path.startsWith("/files");
  const list = h("div", { class: "card" });
  const usage = h("span");
  const ifEmpty = own ? "No files yet." : "There is nothing here. The administrator shares folders in the settings.";

  /** @type {Parameters<typeof listing>[1]} */
  const cells = (to, entry) => [link(to, entry.name), entryButtons(to, entry, refresh)];

  async function refresh() {
    fill(list, await listing(path, cells, ifEmpty, signal));
    if (path === "/files") fill(usage, diskUse(await get("/me", signal)));
  }

  /** @param {import("../lib/upload.js").Chosen[]} files */
  const take = (files) => startUpload(path, files);
  const tabs = ["/files", "/data"].map((root) =>
    h("a", { href: pageLink(root), "aria-current": path.startsWith(root) ? "page" : "false" }, ROOT_NAMES[root]));
  const page = h("div", { class: "folder" },
    h("nav", { class: "tabs", "aria-label": "Places" }, tabs),
    heading(ROOT_NAMES[path] ?? lastName(path), [trail(path, link), usage], !ROOT_NAMES[path] && useButton(path)),
    own && h("div", { class: "drop" },
      h("span", { class: "muted" }, "Drop files or folders here"), row(uploadButtons(take))),
    list);
  if (own) acceptDrops(page, take);
  uploads.addEventListener("change", () => refresh().catch(notify), { signal });
  await refresh();
  return page;
}

/** @type {import("../lib/types.js").Page} */
export async function filesPage(visit) {
  const { path, signal } = visit;
  const found = await examine(path, signal);
  if (!found) throw new Error(`There is nothing at ${path}.`);
  if (found.folder) return folderPage(visit);
  const job = path.match(/^\/jobs\/[^/]+/)?.[0];
  const origin = job ? link(job, "A job's result") : trail(path, link);
  return filePage({ path, name: lastName(path), ...found }, origin, signal);
}
