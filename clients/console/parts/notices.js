// Says what went wrong: in place, or in the corner of the window.
import { h } from "../lib/dom.js";

/** Holds notices and uploads, and outlasts the pages. */
export const corner = h("div", { class: "corner" });

/** @param {unknown} error */
export function messageOf(error) {
  return error instanceof Error ? error.message : String(error);
}

/** @param {unknown} error */
export function failure(error) {
  return h("p", { class: "note bad", role: "alert" }, messageOf(error));
}

/**
 * An open dialog would cover the corner, so it takes the notice itself.
 * @param {unknown} error
 */
export function notify(error) {
  if (error instanceof DOMException && error.name === "AbortError") return;
  /** @type {HTMLElement} */
  const close = h("button", { type: "button", onclick: () => notice.remove() }, "Close");
  const notice = h("div", { class: "card notice" }, failure(error), close);
  document.querySelector(".notice")?.remove();
  (document.querySelector("dialog[open]") ?? corner).append(notice);
}
