// A folder's entries and the way to it, for the files page and the picker.
import { inUrl } from "../lib/address.js";
import { getPage } from "../lib/api.js";
import { fill, h, svg } from "../lib/dom.js";
import { bytes, moment } from "../lib/format.js";
import { button, empty, table, tableRow } from "./widgets.js";

/** @typedef {import("../lib/types.js").Entry} Entry */
/** @typedef {import("../lib/dom.js").Child} Child */

const TITLES = ["Name", ">Size", "_>Changed", ">"];
const SHAPES = { folder: "M2 4h4.5l1.5 2h6v7H2z", file: "M4 2h5l3 3v9H4zM9 2v3h3" };

/** @type {Record<string, string>} */
export const ROOT_NAMES = { "/files": "My files", "/data": "Shared data", "/jobs": "Results" };

/** @param {"file" | "folder"} type */
function icon(type) {
  return svg("svg", { class: `icon ${type}`, viewBox: "0 0 16 16", "aria-hidden": "true" },
    svg("path", { d: SHAPES[type] }));
}

/**
 * The folders above a path.
 * @param {string} path
 * @param {(path: string, name: string) => Child} link
 */
export function trail(path, link) {
  const names = path.split("/");
  const steps = names.slice(1, -1).map((name, i) => {
    const folder = names.slice(0, i + 2).join("/");
    return h("span", {}, i > 0 && " / ", link(folder, ROOT_NAMES[folder] ?? name));
  });
  return h("span", {}, steps);
}

/**
 * @param {string} folder
 * @param {(path: string, entry: Entry) => [Child, Child]} cells An entry's name, and its buttons.
 * @param {string} ifEmpty
 * @param {AbortSignal} [signal]
 */
export async function listing(folder, cells, ifEmpty, signal) {
  const list = table(TITLES, []);
  const body = /** @type {HTMLElement} */ (list.querySelector("tbody"));
  const more = h("div");

  /** @param {string} path */
  async function add(path) {
    const { page, next } = await getPage(path, signal);
    for (const entry of /** @type {Entry[]} */ (page.entries)) {
      const [name, buttons] = cells(`${folder}/${entry.name}`, entry);
      const size = entry.size !== undefined && bytes(entry.size);
      const named = h("div", { class: "named" }, icon(entry.type), name);
      body.append(tableRow(TITLES, [named, size, moment(entry.modified), buttons]));
    }
    fill(more, next && button("Show more", () => add(next)));
  }

  await add(folder === "/data" ? folder : `${inUrl(folder)}?limit=500`);
  return body.children.length ? h("div", { class: "stack" }, list, more) : empty(ifEmpty);
}
