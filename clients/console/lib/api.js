// Requests to the server. URLs are made from paths, never taken from replies, so the token goes nowhere else.
import { inUrl } from "./address.js";
import { signOut, token } from "./session.js";

/** @typedef {import("./types.js").Call} Call */

const ROOT = new URL("..", location.href).href.slice(0, -1);
const CALLS_KEPT = 40;

/** @type {Call[]} What the page has asked for, the newest first. */
export let recentCalls = [];

export class Problem extends Error {
  /** @param {{status: number, detail: string, field?: string}} problem Status 0 stands for no reply. */
  constructor({ status, detail, field }) {
    super(detail);
    this.status = status;
    this.field = field;
  }
}

/**
 * The server's own problem document or, from a proxy, just its status.
 * @param {number} status
 * @param {string | null} type
 * @param {string} body
 */
export function problemOf(status, type, body) {
  if (type === "application/problem+json" && body) return new Problem(JSON.parse(body));
  return new Problem({ status, detail: status ? `The server answered ${status}.` : "The server does not answer." });
}

/** @param {string} path */
export function urlOf(path) {
  return ROOT + path;
}

/** @param {Call} call */
export function remember(call) {
  const text = JSON.stringify(call);
  recentCalls = [call, ...recentCalls.filter((other) => JSON.stringify(other) !== text)].slice(0, CALLS_KEPT);
}

/**
 * Rejects with a Problem unless the reply is a success.
 * @param {Call} call
 * @param {AbortSignal} [signal]
 * @param {string | null} bearer
 */
export async function send(call, signal, bearer = token()) {
  if (!call.unlisted) remember(call);
  const body = call.json === undefined ? undefined : JSON.stringify(call.json);
  const headers = new Headers({ ...call.headers, Authorization: `Bearer ${bearer}` });
  if (body) headers.set("Content-Type", "application/json");
  const reply = await fetch(urlOf(call.path), { method: call.method, headers, body, signal, cache: "no-store" })
    .catch((error) => Promise.reject(signal?.aborted ? error : problemOf(0, null, "")));
  if (reply.ok) return reply;
  if (reply.status === 401 && bearer === token()) signOut("The server no longer accepts your token.");
  throw problemOf(reply.status, reply.headers.get("Content-Type"), await reply.text());
}

/**
 * @param {string} path
 * @param {AbortSignal} [signal]
 */
export async function get(path, signal) {
  return (await send({ path }, signal)).json();
}

/**
 * One page of a list, and the path of the next.
 * @param {string} path
 * @param {AbortSignal} [signal]
 * @returns {Promise<{page: any, next?: string}>}
 */
export async function getPage(path, signal) {
  const page = await get(path, signal);
  const link = page.links.find((/** @type {{rel: string}} */ { rel }) => rel === "next");
  return { page, next: link && path.split("?")[0] + new URL(link.href).search };
}

/**
 * A file's type and size, or null if there is none. A folder has no size.
 * @param {string} path
 * @param {AbortSignal} [signal]
 */
export async function examine(path, signal) {
  try {
    const { headers } = await send({ method: "HEAD", path: inUrl(path) }, signal);
    const type = headers.get("Content-Type") ?? "";
    return { type, size: Number(headers.get("Content-Length")), folder: !headers.has("Accept-Ranges") };
  } catch (error) {
    if (error instanceof Problem && error.status === 404) return null;
    throw error;
  }
}

/**
 * The start of a file, as text.
 * @param {{path: string, size: number}} file
 * @param {AbortSignal} signal
 */
export async function readStart({ path, size }, signal) {
  const most = 64 << 10;
  const cut = size > most;
  const reply = await send({ path: inUrl(path), headers: cut ? { Range: `bytes=0-${most - 1}` } : undefined }, signal);
  return { text: await reply.text(), cut };
}
