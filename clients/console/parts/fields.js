// One field of a form, made from an input's description. A field that is left empty is not sent, so the server's
// own default holds.
import { takesFile } from "../lib/catalog.js";
import { h, newId } from "../lib/dom.js";
import { plain } from "../lib/format.js";
import { fileControl } from "./file_control.js";
import { prose } from "./widgets.js";

/** @typedef {import("../lib/types.js").Input} Input */
/** @typedef {import("../lib/dom.js").Attributes} Attributes */

/**
 * @typedef {object} Control
 * @property {HTMLElement} element
 * @property {() => unknown} read Gives undefined when it is empty.
 * @property {(value: unknown) => void} showDefault
 */

/** @typedef {Control & {name: string, input: Input, showError: (text: string) => void}} Field */

const DECIMAL = /^[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?$/i;

/** Bounds beyond this are those of the type, and say nothing to the user. */
const VAST = 1e9;

/** @param {unknown} fallback */
function defaultText(fallback) {
  if (fallback === undefined) return "Unset";
  return `Default: ${typeof fallback === "number" ? fallback : plain(fallback)}`;
}

/**
 * @param {unknown[]} choices
 * @param {unknown} value
 * @param {Attributes} attributes
 * @returns {Control}
 */
function choiceControl(choices, value, attributes) {
  const unset = h("option", { value: "" });
  const element = h("select", attributes, unset,
    choices.map((choice) => h("option", { selected: choice === value }, plain(choice))));
  return {
    element,
    read: () => choices[element.selectedIndex - 1],
    showDefault: (fallback) => unset.replaceChildren(defaultText(fallback)),
  };
}

/**
 * What is no number goes as text, for the server to refuse with its own explanation.
 * @param {Input} input
 * @param {unknown} value
 * @param {Attributes} attributes
 * @returns {Control}
 */
function textControl({ schema, maxOccurs }, value, attributes) {
  const element = h("input", { ...attributes, value: [value ?? []].flat().join(", ") });
  /** @param {string} text */
  const parse = (text) =>
    (schema.type !== "string" && DECIMAL.test(text) && isFinite(Number(text)) ? Number(text) : text);
  const read = () => {
    const text = element.value.trim();
    const values = (maxOccurs === 1 ? [text] : text.split(/[\s,]+/)).filter(Boolean).map(parse);
    return values.length > 1 ? values : values[0];
  };
  return {
    element,
    read,
    showDefault: (fallback) => element.setAttribute("placeholder", defaultText(fallback)),
  };
}

/** @param {Input} input */
function limits(input) {
  const { minimum = -Infinity, maximum = Infinity } = input.schema;
  const range = maximum < VAST ? `${minimum} to ${maximum}` : minimum > -VAST && minimum % 1 === 0 && `from ${minimum}`;
  const list = input.maxOccurs !== 1 && !takesFile(input) && "one, or a list";
  return [input.minOccurs && "required", range, list].filter(Boolean).join(" · ");
}

/**
 * @param {string} name
 * @param {Input} input
 * @param {unknown} value
 * @returns {Field}
 */
export function field(name, input, value) {
  const id = newId();
  const attributes = {
    id,
    required: input.minOccurs > 0,
    autocomplete: "off",
    spellcheck: "false",
    "aria-describedby": `${id}-error ${id}-help`,
  };
  const choices = input.schema.type === "boolean" ? [true, false] : input.schema.enum;
  const control = takesFile(input) ? fileControl(name, input, value, attributes)
    : choices ? choiceControl(choices, value, attributes) : textControl(input, value, attributes);
  const error = h("p", { class: "error", id: `${id}-error`, role: "alert" });
  const element = h("div", { class: takesFile(input) ? "field wide" : "field" },
    h("div", { class: "row" }, h("label", { for: id }, name), h("small", {}, limits(input))),
    control.element, error, h("p", { class: "help", id: `${id}-help` }, prose(input.description)));
  /** @param {string} text */
  const showError = (text) => {
    const target = /** @type {HTMLElement} */ (element.querySelector(`#${id}`));
    error.textContent = text;
    target.setAttribute("aria-invalid", String(Boolean(text)));
    if (!text) return;
    element.closest("details")?.setAttribute("open", "");
    target.focus();
  };
  element.addEventListener("input", () => showError(""));
  control.showDefault(input.schema.default);
  return { ...control, element, name, input, showError };
}
