// Shows the page that the address's fragment names.
import { fill, h } from "./dom.js";

/** @typedef {import("./types.js").Page} Page */

/**
 * @param {HTMLElement} main
 * @param {[RegExp, Page][]} pages
 * @param {import("./types.js").User} me
 * @param {(error: unknown) => HTMLElement} failure Stands in for a page that cannot be shown.
 */
export function startRouter(main, pages, me, failure) {
  let visit = new AbortController();

  /** @param {AbortSignal} signal */
  async function build(signal) {
    const [encoded, search] = location.hash.slice(1).split("?");
    const path = decodeURIComponent(encoded).replace(/\/+$/, "") || "/files";
    const page = pages.find(([pattern]) => pattern.test(path))?.[1];
    if (!page || /\/\.\.?(\/|$)/.test(path)) throw new Error("The console has no such page.");
    return page({ path, query: new URLSearchParams(search), signal, me });
  }

  async function show() {
    visit.abort();
    visit = new AbortController();
    const { signal } = visit;
    main.setAttribute("aria-busy", "true");
    const content = await build(signal).catch((error) => h("div", {}, h("h1", {}, "Nothing to show"), failure(error)));
    if (signal.aborted) return;
    fill(main, content);
    main.removeAttribute("aria-busy");
    document.title = `${main.querySelector("h1")?.textContent} · swathd`;
    main.focus({ preventScroll: true });
    scrollTo(0, 0);
  }

  addEventListener("hashchange", show);
  show();
}
