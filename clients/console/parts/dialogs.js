// Modal dialogs. The browser keeps the focus inside one, closes it on Escape, and then puts the focus back.
import { h, newId } from "../lib/dom.js";
import { button, row } from "./widgets.js";

/** @typedef {import("../lib/dom.js").Child} Child */

/**
 * @param {string} title
 * @param {Child[]} children
 */
export function openDialog(title, ...children) {
  const id = newId();
  /** @type {() => void} */
  const close = () => dialog.close();
  const dialog = h("dialog", { "aria-labelledby": id },
    h("div", { class: "heading" }, h("h2", { id }, title), button("Close", close, { class: "quiet" })),
    ...children);
  addEventListener("hashchange", close);
  dialog.addEventListener("close", () => {
    removeEventListener("hashchange", close);
    dialog.remove();
  });
  document.body.append(dialog);
  dialog.showModal();
  return dialog;
}

/**
 * @param {string} title
 * @param {string} consequence
 * @param {string} verb
 * @returns {Promise<boolean>}
 */
export function confirmed(title, consequence, verb) {
  const dialog = openDialog(title, h("p", {}, consequence),
    row(button(verb, () => dialog.close("yes"), { class: "danger" }), button("Keep", () => dialog.close())));
  dialog.classList.add("small");
  return new Promise((resolve) => dialog.addEventListener("close", () => resolve(dialog.returnValue === "yes")));
}

/**
 * Text with a button that copies it. It copies by selection: navigator.clipboard is absent on plain HTTP.
 * @param {string} text
 * @param {string} label
 */
export function copyable(text, label = "Copy") {
  const block = h("pre", { class: "code" }, text);
  const outcome = h("span", { class: "muted", role: "status" });
  const copy = () => {
    getSelection()?.selectAllChildren(block);
    outcome.textContent = document.execCommand("copy") ? "Copied" : "Selected: copy it with the keyboard";
  };
  return h("div", { class: "stack" }, block, row(button(label, copy, { autofocus: true }), outcome));
}
