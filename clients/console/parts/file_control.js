// The control for a file input: an address that is typed, picked or dropped. Several make a stack of bands or,
// where the input takes one, a list.
import { asInput } from "../lib/address.js";
import { h } from "../lib/dom.js";
import { openPicker } from "./picker.js";
import { acceptDrops, startUpload, topNames } from "./uploads.js";
import { button } from "./widgets.js";

/** Inputs that are never several rasters' bands. */
const UNSTACKED = /^(model|mask)$|chips$/;

/**
 * One file stands for an ENVI pair, a shapefile or a Landsat scene that is dropped as loose files.
 * @param {string[]} names
 */
function mainNames(names) {
  const headers = names.filter((name) => /\.(hdr|shp)$|_MTL\.txt$/i.test(name));
  return headers.length ? headers : names;
}

/**
 * A value that is more than an address, such as a stack within a list, is shown and kept as JSON.
 * @param {unknown} value
 */
function textOf(value) {
  return typeof value === "string" ? value : JSON.stringify(value);
}

/** @param {string} text */
function valueOf(text) {
  try {
    return text.startsWith("{") ? JSON.parse(text) : text;
  } catch {
    return text;
  }
}

/**
 * @param {string} name
 * @param {import("../lib/types.js").Input} input
 * @param {any} value
 * @param {import("../lib/dom.js").Attributes} attributes
 * @returns {import("./fields.js").Control}
 */
export function fileControl(name, input, value, attributes) {
  const isList = input.maxOccurs !== 1;
  const lines = h("div", { class: "lines" });
  const given = [value || ""].flat();
  const stack = given.length === 1 && given[0].stack;
  const stacked = h("input", { type: "checkbox", checked: !isList || Boolean(stack), disabled: !isList });
  const choice = h("label", { class: "check stacking" }, stacked, "These files are the bands of one image");

  /** @param {string} text */
  function addLine(text) {
    const first = !lines.children.length;
    const box = h("input", {
      ...first ? attributes : { "aria-label": `Another for ${name}`, spellcheck: "false" },
      value: text,
      placeholder: "/files/… or drop a file",
    });
    /** @param {string[]} paths */
    const set = ([path, ...others]) => {
      box.value = asInput(path);
      others.map(asInput).forEach(addLine);
      box.dispatchEvent(new Event("input", { bubbles: true }));
    };
    const remove = () => {
      line.remove();
      lines.querySelector("input")?.focus();
      lines.dispatchEvent(new Event("input", { bubbles: true }));
    };
    const browse = () => openPicker(`Choose ${name}`, (path) => set([path]));
    const another = isList ? "Add another file" : "Stack another file's bands";
    const line = h("div", { class: "line" }, box,
      button("Browse", browse, { "aria-label": `Browse for ${name}` }),
      !first && button("−", remove, { "aria-label": "Remove this file", title: "Remove this file" }),
      first && (isList || !UNSTACKED.test(name)) &&
        button("+", () => addLine("").focus(), { "aria-label": `${another}: ${name}`, title: another }));
    let arriving = 0;
    box.addEventListener("invalid", () => box.closest("details")?.setAttribute("open", ""));
    acceptDrops(line, async (files) => {
      // Meanwhile the form would send the old address, or none.
      box.setCustomValidity("Wait for this file's upload, or stop it.");
      arriving++;
      const stored = await startUpload("/files", files).finally(() => --arriving || box.setCustomValidity(""));
      if (stored) set(mainNames(topNames(files)).map((top) => `/files/${top}`));
    });
    lines.append(line);
    return box;
  }

  const read = () => {
    const values = [...lines.querySelectorAll("input")].map((box) => box.value.trim()).filter(Boolean).map(valueOf);
    if (values.length < 2) return values[0];
    return stacked.checked ? { stack: values } : values;
  };
  (stack || given).map(textOf).forEach(addLine);
  return { element: h("div", {}, lines, choice), read, showDefault: () => undefined };
}
