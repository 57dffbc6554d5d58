// A card for the CPU and for each GPU, kept up to date.
import { get } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { bytes } from "../lib/format.js";
import { listen } from "../lib/live.js";
import { repeat, throttled } from "../lib/timing.js";
import { meter, row } from "./widgets.js";

/**
 * @typedef {object} Device
 * @property {string} kind
 * @property {string} name
 * @property {number} slots
 * @property {number} running
 * @property {number} memory_limit
 * @property {number} memory_reserved
 * @property {"ok" | "full" | "broken"} health
 * @property {string} [problem]
 */

/**
 * @param {string} name
 * @param {number} share
 * @param {string} text
 */
function gauge(name, share, text) {
  return h("div", {}, meter(share, name), h("small", {}, text));
}

/** @param {Device} device */
function stateOf({ health, running }) {
  if (health === "broken") return ["bad", "Broken"];
  if (health === "full") return ["warn", "Filled by another program"];
  return running ? ["running", "Busy"] : ["", "Idle"];
}

/**
 * @param {Device} device
 * @param {Device[]} all
 */
function deviceCard(device, all) {
  const { kind, name, slots, running, memory_limit: limit, memory_reserved: reserved, problem } = device;
  const title = kind === "cpu" ? "CPU" : `GPU ${all.filter((other) => other.kind === kind).indexOf(device)}`;
  const [tone, state] = stateOf(device);
  return h("section", { class: "card", "aria-label": title },
    row(h("h2", {}, title, " ", h("small", {}, name)), h("span", { class: `badge ${tone}` }, state)),
    h("div", { class: "gauges" },
      gauge("Slots", running / slots, `${running} of ${slots} slots in use`),
      gauge("Memory", reserved / limit, `${bytes(reserved)} of ${bytes(limit)} reserved`)),
    problem && h("p", { class: "note bad" }, problem));
}

/** @param {AbortSignal} signal */
export async function deviceCards(signal) {
  const cards = h("div", { class: "devices" });

  async function load() {
    /** @type {{devices: Device[], cuda_problem?: string}} */
    const { devices, cuda_problem: noGpu } = await get("/devices", signal);
    fill(cards, devices.map((device) => deviceCard(device, devices)),
      noGpu && h("section", { class: "card" }, h("h2", {}, "No GPU"), h("small", {}, noGpu)));
  }

  const reload = throttled(load);
  repeat(reload, signal);
  listen((job) => job?.status !== "running" && reload(), signal);
  await load();
  return cards;
}
