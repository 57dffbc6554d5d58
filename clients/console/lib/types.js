// The shapes of the API's documents, and of what the modules pass to one another.

/**
 * @typedef {object} Status A job's status document.
 * @property {string} jobID
 * @property {string} processID
 * @property {"accepted" | "running" | "successful" | "failed" | "dismissed"} status
 * @property {number} progress
 * @property {string} created
 * @property {string} [started]
 * @property {string} [finished]
 * @property {string} [message]
 * @property {string} [device]
 * @property {string} [owner]
 * @property {string} [label]
 * @property {string} [expires]
 * @property {string} [partOf] The outermost job of a nested request.
 * @property {number} [position]
 * @property {string} [waiting]
 * @property {{detail: string, field?: string}} [exception]
 */

/**
 * @typedef {object} Schema
 * @property {string} [type]
 * @property {string} [format]
 * @property {string} [description]
 * @property {Schema[]} [oneOf]
 * @property {string[]} [enum]
 * @property {number} [minimum]
 * @property {number} [maximum]
 * @property {unknown} [default]
 */

/**
 * @typedef {object} Input
 * @property {string} description
 * @property {number} minOccurs
 * @property {number | "unbounded"} maxOccurs
 * @property {Schema} schema
 * @property {Record<string, Record<string, unknown>>} [presets] The defaults that each choice changes.
 */

/**
 * @typedef {object} Process
 * @property {string} id
 * @property {string} title
 * @property {string} description
 * @property {Record<string, Input>} inputs
 * @property {Record<string, {description: string}>} outputs
 */

/**
 * @typedef {object} Order The body of an execution.
 * @property {Record<string, unknown>} inputs
 * @property {Record<string, object>} [outputs]
 * @property {Record<string, unknown>} [run]
 * @property {string} [response]
 */

/**
 * @typedef {object} Call A request, as the page sends it or as curl would.
 * @property {string} [method] GET if absent.
 * @property {string} path Percent-encoded, with any query.
 * @property {unknown} [json]
 * @property {Record<string, string>} [headers]
 * @property {boolean} [unlisted] Keeps a request that comes by the dozen out of the recent ones.
 * @property {string} [upload] The name of the local file that is the body.
 * @property {string} [saveAs] The name of the local file that takes the reply.
 */

/** @typedef {{name: string, type: "file" | "folder", size?: number, modified: string}} Entry */
/** @typedef {{name: string, path: string, type: string, size: number}} Output */
/** @typedef {Record<string, any>} Report Its members depend on the process. */

/**
 * @typedef {object} User
 * @property {string} name
 * @property {boolean} administrator
 * @property {boolean} revoked
 * @property {Record<"disk" | "running" | "queued" | "jobs" | "device_seconds", number>} usage
 * @property {{disk?: number}} quotas
 */

/**
 * @typedef {object} Visit
 * @property {string} path Decoded.
 * @property {URLSearchParams} query
 * @property {AbortSignal} signal Fires when the user leaves the page.
 * @property {User} me
 */

/** @typedef {(visit: Visit) => Promise<HTMLElement>} Page */

export {};
