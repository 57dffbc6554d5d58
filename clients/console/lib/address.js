// A file's path has three spellings: as it is named, in a URL, and as the value of an input.

/** @param {string} path */
export function inUrl(path) {
  return path.split("/").map(encodeURIComponent).join("/");
}

/**
 * Escapes only what the server or a text field would misread, so that the address stays legible.
 * @param {string} path
 */
export function asInput(path) {
  return path.replace(/[%#?]|\s$/g, encodeURIComponent);
}

/** @param {string} path */
export function lastName(path) {
  return path.slice(path.lastIndexOf("/") + 1);
}

/**
 * A query string with its "?", less the members that are empty.
 * @param {Record<string, string | number | null | undefined>} members
 */
export function queryOf(members) {
  const given = Object.entries(members).filter(([, value]) => value);
  return given.map(([name, value], i) => `${i ? "&" : "?"}${name}=${encodeURIComponent(String(value))}`).join("");
}

/**
 * The link to one of the console's pages.
 * @param {string} path
 * @param {Parameters<typeof queryOf>[0]} query
 */
export function pageLink(path, query = {}) {
  return `#${inUrl(path)}${queryOf(query)}`;
}
