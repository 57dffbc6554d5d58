// Writes a request as a command for bash or zsh. The token is left to a variable.
import { urlOf } from "./api.js";

/** The token goes through a pipe, since a server's other users can read a command line. */
const AUTHORIZATION = '-H @<(echo "Authorization: Bearer $SWATHD_TOKEN")';

/** @param {string} text */
function quoted(text) {
  return `'${text.replaceAll("'", "'\\''")}'`;
}

/** @param {import("./types.js").Call} call */
export function curlCommand({ method = "GET", path, json, headers = {}, upload, saveAs }) {
  const lines = [`curl --fail-with-body ${quoted(urlOf(path))}`, AUTHORIZATION];
  for (const [name, value] of Object.entries(headers)) lines.push(`-H ${quoted(`${name}: ${value}`)}`);
  // "./" keeps a file that is named "-" from meaning standard input or output.
  if (upload) lines.push(`--globoff -T ${quoted(`./${upload}`)}`);
  else if (json !== undefined) lines.push(`--json ${quoted(JSON.stringify(json, null, 2).replaceAll("\n", "\n  "))}`);
  else if (method === "HEAD") lines.push("--head");
  else if (method !== "GET") lines.push(`-X ${method}`);
  if (saveAs) lines.push(`--globoff -o ${quoted(`./${saveAs}`)}`);
  return lines.join(" \\\n  ");
}
