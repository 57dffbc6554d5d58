// The processes to choose from.
import { pageLink } from "../lib/address.js";
import { summaries } from "../lib/catalog.js";
import { h } from "../lib/dom.js";
import { heading, prose } from "../parts/widgets.js";

/** @type {import("../lib/types.js").Page} */
export async function processesPage() {
  const tiles = (await summaries()).map(({ id, title, description }) =>
    h("a", { class: "card tile", href: pageLink(`/run/${id}`) },
      h("code", {}, id), h("h2", {}, title), h("p", { class: "muted" }, prose(description))));
  return h("div", {}, heading("Run a process", null), h("div", { class: "tiles" }, tiles));
}
