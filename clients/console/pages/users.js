// The administrator's page: who uses the server and how much, and their tokens.
import { pageLink } from "../lib/address.js";
import { get, send } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { bytes, duration, number } from "../lib/format.js";
import { keepToken } from "../lib/session.js";
import { confirmed, copyable, openDialog } from "../parts/dialogs.js";
import { button, guarded, heading, row, table } from "../parts/widgets.js";

/** @typedef {import("../lib/types.js").User} User */

const TITLES = ["User", "_>Running", "_>Waiting", "_>Jobs", "_>Device time", ">Disk", ">"];

/** @param {Response} reply */
async function showToken(reply) {
  const { name, token, administrator } = await reply.json();
  if (administrator) keepToken(token);
  openDialog(`The token of ${name}`, h("p", { class: "muted" }, "Copy it now. It shows only once."), copyable(token));
}

/**
 * @param {User} user
 * @param {() => Promise<void>} refresh
 */
function userButtons({ name, administrator, revoked }, refresh) {
  /** @type {(verb: string, consequence: string, method: string, tail: string) => HTMLElement} */
  const deed = (verb, consequence, method, tail) => button(verb, async () => {
    if (!await confirmed(`${verb}: ${name}`, consequence, verb)) return;
    const reply = await send({ method, path: `/users/${encodeURIComponent(name)}${tail}` });
    if (method === "POST") await showToken(reply);
    await refresh();
  }, { class: "quiet", "aria-label": `${verb}: ${name}` });
  return row(
    deed("New token", revoked ? "It lets the user in again." : "The present one stops working.", "POST", "/token"),
    !administrator && (revoked
      ? deed("Purge", "Their files, jobs and results cannot be brought back.", "DELETE", "?purge=true")
      : deed("Revoke", "Their token stops working and their jobs are cancelled. Their files stay.", "DELETE", "")));
}

/** @type {import("../lib/types.js").Page} */
export async function usersPage({ signal }) {
  const list = h("div", { class: "card" });
  const box = h("input", { required: true, placeholder: "Name", "aria-label": "Name", spellcheck: "false" });

  async function refresh() {
    /** @type {{users: User[]}} */
    const { users } = await get("/users", signal);
    fill(list, table(TITLES, users.map((user) => [
      h("div", { class: "named" },
        h("a", { href: pageLink("/jobs", { owner: user.name }) }, user.name),
        user.revoked && h("span", { class: "badge bad" }, "Revoked")),
      ...[user.usage.running, user.usage.queued, user.usage.jobs].map(number),
      duration(user.usage.device_seconds),
      bytes(user.usage.disk),
      userButtons(user, refresh),
    ])));
  }

  async function add() {
    await showToken(await send({ method: "POST", path: "/users", json: { name: box.value.trim() } }));
    box.value = "";
    await refresh();
  }

  await refresh();
  const form = h("form", { class: "row", onsubmit: guarded(add) }, box, h("button", { class: "primary" }, "Add user"));
  return h("div", {}, heading("Users", null, form), list);
}
