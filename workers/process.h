/* A process is declared once, in a const table in its file. Validation, the OGC description, OpenAPI and
 * the reference page all derive from that table. */
#pragma once
#include "base/common.h"
#include "workers/formats/file.h"
#include "workers/job.h"
#include "workers/methods/pace.h"

#include <stddef.h>

/* Each names the C type of its member in the process's argument struct. */
enum input_type {
    INPUT_FILE,    /* struct file */
    INPUT_INTEGER, /* int64_t */
    INPUT_NUMBER,  /* double */
    INPUT_BOOLEAN, /* bool */
    INPUT_CHOICE,  /* int: an index into `choices` */
    INPUT_NAME,    /* const char *: a string, or an integer in decimal */
};

/* The member for an input that takes one value or several. */
struct list {
    const void *items;
    int count;
};

/* An optional input with no default that is not given leaves its member zeroed; job_has_input tells. */
struct input {
    const char *name, *help;
    enum input_type type;
    size_t offset;
    bool required, list;
    double minimum, maximum;    /* inclusive; for INPUT_INTEGER and INPUT_NUMBER */
    const char *const *choices; /* NULL-ended */
    const char *fallback;       /* the default, as JSON text */
    /* For a choice that changes other inputs' defaults: JSON text, {"choice": {"input": default}}. */
    const char *presets;
};

/* A file output. Every process also gives `report`, which is not listed. */
struct output {
    const char *name, *help;
    enum media media;
    bool may_be_zip; /* several files of that type may come as one archive */
};

struct process {
    const char *id, *title, *help;
    bool prefers_cpu;       /* what `"device": "auto"` picks where there is a GPU */
    enum workload workload; /* what the ranks of a cluster spend their time on; by default it takes none */
    const struct input *inputs;
    int input_count;
    const struct output *outputs;
    int output_count;
    size_t arguments_size;
    bool (*run)(struct job *job, const void *arguments, struct error *err);
};

/* Fills a struct process from `inputs` on, so that no count can differ from its table. */
#define PROCESS_PARTS(input_table, output_table, arguments_type, function)                    \
    .inputs = (input_table), .input_count = COUNT_OF(input_table), .outputs = (output_table), \
    .output_count = COUNT_OF(output_table), .arguments_size = sizeof(arguments_type), .run = (function)

/* NULL-ended; in workers/processes/registry.c. */
extern const struct process *const processes[];

const struct process *process_find(const char *id, struct error *err);
