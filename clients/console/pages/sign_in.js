// The form that asks for a token.
import { Problem, send } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { keepToken, takeFarewell } from "../lib/session.js";
import { brand } from "../parts/frame.js";
import { failure } from "../parts/notices.js";
import { guarded } from "../parts/widgets.js";

const UNKNOWN = "That token is not known here.";

/** @param {() => Promise<void>} start */
export function signInPage(start) {
  // The field has no name, so that no submission of the form could put the token in an address.
  const box = h("input",
    { id: "token", type: "password", required: true, autocomplete: "current-password" });
  const lasting = h("input", { type: "checkbox" });
  const farewell = takeFarewell();
  const outcome = h("div", {}, farewell && failure(farewell));

  async function signIn() {
    const token = box.value.trim();
    try {
      if (!/^[!-~]+$/.test(token)) throw new Error(UNKNOWN);
      await send({ path: "/me" }, undefined, token);
      keepToken(token, lasting.checked);
      await start();
    } catch (error) {
      fill(outcome, failure(error instanceof Problem && error.status === 401 ? UNKNOWN : error));
      box.select();
    }
  }

  requestAnimationFrame(() => box.focus());
  return h("main", { class: "sign-in" }, h("form", { class: "card stack", onsubmit: guarded(signIn) },
    h("h1", { class: "brand" }, brand()),
    h("div", { class: "field" }, h("label", { for: "token" }, "Token"), box, h("p", { class: "help" },
      "Ask the administrator for one. The administrator's own is in ", h("code", {}, "admin.token"),
      ", in the server's state folder.")),
    h("label", { class: "check" }, lasting, "Stay signed in on this browser"),
    outcome,
    h("button", { class: "primary" }, "Sign in")));
}
