// Shows requests as curl commands.
import { recentCalls } from "../lib/api.js";
import { curlCommand } from "../lib/curl.js";
import { h } from "../lib/dom.js";
import { copyable, openDialog } from "./dialogs.js";
import { button, folded } from "./widgets.js";

/** @typedef {import("../lib/types.js").Call} Call */

function tokenHint() {
  return h("p", { class: "muted" }, "Commands take your token from ", h("code", {}, "$SWATHD_TOKEN"), ".");
}

/**
 * @param {() => Call} call
 * @param {string} label
 * @param {import("../lib/dom.js").Attributes} attributes
 */
export function curlButton(call, label = "Copy as curl", attributes = {}) {
  return button(label, () => openDialog("As a curl command", tokenHint(), copyable(curlCommand(call()))), attributes);
}

export function showRequests() {
  const list = recentCalls.map((call) =>
    folded(`${call.method ?? "GET"} ${call.path}`, () => copyable(curlCommand(call))));
  openDialog("Recent requests, as curl commands", tokenHint(), h("div", { class: "requests" }, list));
}
