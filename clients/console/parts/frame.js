// What surrounds every page: the bar at the top, and the corner.
import { h } from "../lib/dom.js";
import { listen, live } from "../lib/live.js";
import { signOut } from "../lib/session.js";
import { corner } from "./notices.js";
import { showRequests } from "./requests.js";
import { themeButton } from "./theme.js";
import { button, row } from "./widgets.js";

export function brand() {
  return [h("img", { src: "style/icon.svg", alt: "", width: 24, height: 24 }), "swathd"];
}

/** @param {import("../lib/types.js").User} me */
function navigation(me) {
  const count = h("span", { class: "count", title: "Running or waiting" });
  listen(() => count.replaceChildren(String(live.jobs.size || "")));
  const links = [
    h("a", { href: "#/files" }, "Files"),
    h("a", { href: "#/run" }, "Run"),
    h("a", { href: "#/jobs" }, "Jobs", count),
    ...me.administrator ? [h("a", { href: "#/users" }, "Users")] : [],
  ];
  const mark = () => {
    const current = links.find((link) => location.hash.startsWith(link.hash)) ?? links[0];
    for (const link of links) link.setAttribute("aria-current", link === current ? "page" : "false");
  };
  addEventListener("hashchange", mark);
  mark();
  return h("nav", { "aria-label": "Pages" }, links);
}

/**
 * Fills the document, and returns the element that takes the pages.
 * @param {import("../lib/types.js").User} me
 */
export function frame(me) {
  const main = h("main", { tabindex: -1 });
  const offline = h("p", { class: "note warn", role: "alert", hidden: true },
    "The server does not answer. Trying again…");
  listen(() => offline.toggleAttribute("hidden", live.connected));
  const tools = row(
    button("Requests", showRequests, { class: "quiet", title: "This page's requests, as curl commands" }),
    themeButton(),
    button(["Sign out ", h("b", {}, me.name)], () => signOut(), { class: "quiet" }));
  const bar = h("header", {}, h("div", {}, h("span", { class: "brand" }, brand()), navigation(me), tools));
  document.body.replaceChildren(bar, offline, main, corner);
  return main;
}
