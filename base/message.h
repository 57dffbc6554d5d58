/* Messages between the daemon and a worker: a 4-byte little-endian length, then that much JSON, an object
 * with a "type". Each side checks what it receives.
 *
 * swathd-worker --describe [--no-cuda]
 *     prints one JSON object and exits. GPUs are those that CUDA_VISIBLE_DEVICES leaves visible.
 *     {"version", "cuda_problem"?: why there is no GPU, "mpi_problem"?: why there are no ranks,
 *      "devices": [{"kind": "cpu"|"cuda", "id", "name", "memory", "processors", "capability"}],
 *      "processes": [{"id", "title", "description", "prefers": "cpu"|"cuda", "distributed",
 *          "inputs": [{"name", "description", "required", "list",
 *                      "type": "file"|"integer"|"number"|"boolean"|"choice"|"name",
 *                      "minimum"?, "maximum"?, "choices"?, "default"?, "presets"?}],
 *          "outputs": [{"name", "description", "media": [type, ...]}]}]}      the last output is "report"
 *     A "name" is a string or an integer.
 *
 * swathd-worker --device cpu|cuda --slots N [--read DIR]... --write DIR [--check]
 *     confines itself to those folders and serves messages on descriptor 3 until that closes; then it exits
 *     at once. For a GPU, CUDA_VISIBLE_DEVICES holds its id. It starts sooner if the daemon sets
 *     OPENBLAS_NUM_THREADS=1 and GOMP_SPINCOUNT=MESSAGE_SPIN_COUNT. With --check it runs a kernel instead,
 *     prints {"ok", "sandbox": description, "error"?} and exits, with status 1 unless "ok".
 *
 * To the worker:
 *     run       "job", "process", "scratch": an empty folder under --write, "outputs"?: [name],
 *               "inputs": {name: value}, validated, without defaults. A list input is always an array, an
 *               integer is a JSON integer, and a file is {"address", "path", "variable"?}.
 *               "memory"?: {"host", "device"}, the bytes granted at first; without it, there is no limit.
 *               "host_limit"?: the most host memory that jobs may have together.
 *               "spare"?: the GPU memory that the job may take only to save time.
 *     cancel    "job". The job still ends with one "done" or "failed".
 *     grant     "job", "memory": "host"|"device", "bytes": the job's new total; 0 refuses its "reserve"
 *     cores     "count": the threads that the worker's jobs share from now on
 *     trim      a GPU's worker hands back the device memory that it keeps, and answers "trimmed"
 * To the daemon:
 *     ready     "sandbox": the device works; or else "broken", with "error", and the worker exits
 *     progress  "job", "fraction", "message"
 *     log       "job", "text"
 *     reserve   "job", "memory", "bytes": a total that the job waits for; one at a time
 *     trimmed   "free": the bytes that the GPU has free
 *     done      "job", "report", "outputs": {name: {"file", "media"}}. The files lie in the scratch folder,
 *               synced, and nothing else does.
 *     failed    "job", "error", "lacked"?: {"host", "device"}, the totals that it could not get, or 0.
 *               "free"?: as in "trimmed", once the job's memory is back, if it lacked a GPU's.
 *               After a "device-fault" the worker exits. */
#pragma once
#include "base/meter.h"

#include <jansson.h>

enum { MESSAGE_DESCRIPTOR = 3, MESSAGE_MAX_BYTES = 64 << 20 };
#define MESSAGE_SPIN_COUNT "10000"

/* Both block. One thread at a time may send on a descriptor, and one may receive. */
bool message_send(int descriptor, const json_t *message, struct error *err);
/* NULL with ERROR_NONE when the other side has closed between messages. */
json_t *message_receive(int descriptor, struct error *err);

/* {"host", "device"}, as a new object. */
json_t *message_memory(const int64_t bytes[MEMORY_COUNT]);
