/* A job's scratch folder. It ends up holding the finished outputs, synced, or else nothing. */
#pragma once
#include "workers/process.h"

struct outputs {
    const struct process *process;
    const char *folder;
    json_t *wanted;            /* an array of names, or NULL for all */
    struct output_file *files; /* per declared output */
};

const char *media_type(enum media media);

/* Fill in `process`, `folder` and `wanted` first. */
bool outputs_open(struct scope *scope, struct outputs *outputs, struct error *err);

/* As job_wants_output and job_output_path. One thread at a time may ask for a path. */
bool outputs_wants(const struct outputs *outputs, const char *name);
const char *outputs_path(struct scope *scope, struct outputs *outputs, const char *name, enum media media,
                         struct error *err);

/* Syncs the wanted files and removes all else. Returns the "outputs" of a "done" message. */
json_t *outputs_deliver(const struct outputs *outputs, struct error *err);

/* Empties the folder. */
bool outputs_discard(const struct outputs *outputs, struct error *err);
