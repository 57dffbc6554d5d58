// The small pieces that every page is made of.
import { fill, h, newId } from "../lib/dom.js";
import { failure, notify } from "./notices.js";

/** @typedef {import("../lib/dom.js").Child} Child */
/** @typedef {import("../lib/dom.js").Attributes} Attributes */

/**
 * A listener that passes over further events until `work` is done, and shows its failure.
 * @param {() => unknown} work
 */
export function guarded(work) {
  return async (/** @type {Event} */ event) => {
    event.preventDefault();
    const element = /** @type {Element} */ (event.currentTarget);
    if (element.hasAttribute("aria-busy")) return;
    element.setAttribute("aria-busy", "true");
    try {
      await work();
    } catch (error) {
      notify(error);
    }
    element.removeAttribute("aria-busy");
  };
}

/**
 * @param {Child} label
 * @param {() => unknown} work
 * @param {Attributes} attributes
 */
export function button(label, work, attributes = {}) {
  return h("button", { type: "button", onclick: guarded(work), ...attributes }, label);
}

/** @param {Child[]} children */
export function row(...children) {
  return h("div", { class: "row" }, ...children);
}

/**
 * @param {Child} title
 * @param {Child} subtitle
 * @param {Child[]} actions
 */
export function heading(title, subtitle, ...actions) {
  return h("div", { class: "heading" },
    h("div", {}, h("h1", {}, title), h("div", { class: "muted" }, subtitle)),
    row(...actions));
}

/**
 * @param {string} title
 * @param {Child[]} children
 */
export function card(title, ...children) {
  const id = newId();
  return h("section", { class: "card", "aria-labelledby": id }, h("h2", { id }, title), ...children);
}

/**
 * A card whose content is made when it is opened.
 * @param {Child} title
 * @param {() => Child | Promise<Child>} make
 */
export function folded(title, make) {
  const content = h("div");
  const details = h("details", { class: "card" }, h("summary", {}, title), content);
  details.addEventListener("toggle", async () => {
    if (details.open) fill(content, await Promise.resolve().then(make).catch(failure));
  });
  return details;
}

/**
 * A table that scrolls where it does not fit.
 * @param {string[]} titles A leading ">" marks a column of figures; "_" one that a narrow window leaves out.
 * @param {Child[][]} rows
 */
export function table(titles, rows) {
  const head = titles.map((title) => h("th", { scope: "col", class: columnClass(title) }, title.replace(/^[>_]+/, "")));
  const body = h("tbody", {}, rows.map((cells) => tableRow(titles, cells)));
  return h("div", { class: "scroll" }, h("table", {}, h("thead", {}, h("tr", {}, head)), body));
}

/**
 * @param {string[]} titles
 * @param {Child[]} cells
 */
export function tableRow(titles, cells) {
  return h("tr", {}, cells.map((cell, i) => h("td", { class: columnClass(titles[i] ?? "") }, cell)));
}

/** @param {string} title */
function columnClass(title) {
  return `${/^_?>/.test(title) ? "figure" : ""} ${title.startsWith("_") ? "optional" : ""}`;
}

/** @param {[string, Child][]} pairs */
export function facts(pairs) {
  return h("dl", { class: "facts" }, pairs.flatMap(([name, value]) => [h("dt", {}, name), h("dd", {}, value)]));
}

/**
 * @param {number} share From 0 to 1.
 * @param {string} label
 */
export function meter(share, label) {
  return h("progress", { value: share || 0, max: 1, "aria-label": label });
}

/**
 * The server's help, in which backquotes mark names.
 * @param {string} text
 */
export function prose(text) {
  return text.split("`").map((piece, i) => (i % 2 ? h("code", {}, piece) : piece));
}

/** @param {Child[]} children */
export function empty(...children) {
  return h("p", { class: "empty" }, ...children);
}
