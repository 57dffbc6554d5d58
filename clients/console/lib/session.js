// Keeps the token. It is no cookie, which every other service on the same host would be sent too.

const TOKEN = "swathd.token";
const FAREWELL = "swathd.farewell";

export function token() {
  return sessionStorage.getItem(TOKEN) ?? localStorage.getItem(TOKEN);
}

/**
 * @param {string} value
 * @param {boolean} [lasting] Whether it outlives this tab; by default, as the present one does.
 */
export function keepToken(value, lasting = localStorage.getItem(TOKEN) === token()) {
  (lasting ? localStorage : sessionStorage).setItem(TOKEN, value);
}

/**
 * Reloads the page, which leaves nothing of the user's in memory.
 * @param {string} reason For the sign-in form to show.
 */
export function signOut(reason = "") {
  sessionStorage.removeItem(TOKEN);
  localStorage.removeItem(TOKEN);
  sessionStorage.setItem(FAREWELL, reason);
  location.reload();
}

export function takeFarewell() {
  const reason = sessionStorage.getItem(FAREWELL);
  sessionStorage.removeItem(FAREWELL);
  return reason ?? "";
}
