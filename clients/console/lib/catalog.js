// The processes' descriptions, fetched once.
import { get } from "./api.js";

/** @typedef {import("./types.js").Process} Process */
/** @typedef {import("./types.js").Input} Input */

/** @type {Map<string, Promise<any>>} */
const documents = new Map();

/** @param {string} path */
function getOnce(path) {
  if (!documents.has(path)) {
    documents.set(path, get(path).catch((error) => {
      documents.delete(path);
      throw error;
    }));
  }
  return /** @type {Promise<any>} */ (documents.get(path));
}

/** @returns {Promise<Pick<Process, "id" | "title" | "description">[]>} */
export async function summaries() {
  return (await getOnce("/processes")).processes;
}

/**
 * @param {string} id
 * @returns {Promise<Process>}
 */
export function describe(id) {
  return getOnce(`/processes/${encodeURIComponent(id)}`);
}

/**
 * The server makes jobs of its own to fetch http(s) inputs, and offers no such process.
 * @type {Process}
 */
export const FETCH = {
  id: "fetch",
  title: "Fetch a file",
  description: "",
  inputs: {},
  outputs: { file: { description: "The file, as it was fetched." }, report: { description: "Its source." } },
};

/** @param {import("./types.js").Status} job */
export async function processOf({ processID }) {
  return processID === FETCH.id ? FETCH : describe(processID);
}

export async function describeAll() {
  return Promise.all((await summaries()).map(({ id }) => describe(id)));
}

/**
 * The members of `run`, which the API definition declares, in the form of a process's inputs.
 * @returns {Promise<Record<string, Input>>}
 */
export async function runOptions() {
  /** @type {Record<string, import("./types.js").Schema>} */
  const members = (await getOnce("/api")).components.schemas.execute.properties.run.properties;
  return Object.fromEntries(Object.entries(members).map(([name, schema]) => {
    const maxOccurs = schema.oneOf?.some(({ type }) => type === "array") ? "unbounded" : 1;
    return [name, { description: schema.description ?? "", minOccurs: 0, maxOccurs, schema }];
  }));
}

/** @param {Input} input */
export function takesFile(input) {
  return input.schema.format === "uri-reference";
}
