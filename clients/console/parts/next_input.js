// Offers the processes that a file or a result can go into.
import { asInput, pageLink } from "../lib/address.js";
import { describeAll, takesFile } from "../lib/catalog.js";
import { h } from "../lib/dom.js";
import { openDialog } from "./dialogs.js";
import { button, row, table } from "./widgets.js";

/**
 * A model goes only where a model does, and an input's help names the processes whose models it takes.
 * @param {string} path
 * @param {string} maker The process that made it, if one is known to have.
 * @returns {(entry: [string, import("../lib/types.js").Input]) => boolean}
 */
function suits(path, maker) {
  const isModel = /\/results\/model$|\.safetensors$/.test(path);
  return ([name, input]) => takesFile(input) && (name === "model") === isModel &&
    (!isModel || !maker || input.description.split(/[\s,.]+/).includes(maker));
}

/**
 * @param {string} path
 * @param {{maker?: string, variable?: () => string, attributes?: import("../lib/dom.js").Attributes}} options
 */
export function useButton(path, { maker = "", variable = () => "", attributes = {} } = {}) {
  return button("Use as input", async () => {
    const address = asInput(path) + (variable() && `#${variable()}`);
    const rows = (await describeAll()).flatMap(({ id, title, inputs }) => {
      const links = Object.entries(inputs).filter(suits(path, maker)).map(([name, input]) => h("a", {
        class: input.minOccurs ? "button" : "button quiet",
        href: pageLink(`/run/${id}`, { [name]: address }),
        title: input.description,
        "aria-label": `${id}: ${name}`,
      }, name));
      return links.length ? [[title, row(links)]] : [];
    });
    openDialog("Use as input", h("p", { class: "muted" }, h("code", {}, address)), table(["Process", "As its"], rows));
  }, attributes);
}
