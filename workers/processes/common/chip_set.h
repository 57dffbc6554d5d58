/* The chips that a request names: finding them, and decoding them into windows on the device. */
#pragma once
#include "workers/formats/folder.h"
#include "workers/job.h"
#include "workers/methods/sar_model.h"

enum chip_status { CHIP_OK, CHIP_DAMAGED, CHIP_TOO_SMALL, CHIP_TOO_LARGE, CHIP_NEGATIVE };

struct chip_set {
    const struct file *source;
    struct folder folder; /* with only the chips among its files; `clutter` counts all that was skipped */

    /* From chip_set_read. A chip that is not CHIP_OK has a window of zeros. */
    struct sar_windows windows;
    enum chip_status *statuses;
    const char **problems; /* a sentence for each chip that is not CHIP_OK */
};

/* A folder, an archive or a single chip. Refuses one that holds no chip. */
bool chip_set_list(struct job *job, const struct file *source, struct chip_set *set, struct error *err);

struct chip_reading {
    struct chip_form form;
    struct chip_cut cut;
    bool non_negative; /* a negative value in a window is a fault */
    bool strict;       /* the first chip at fault fails the job */
};

/* Decodes in parallel. The windows belong to the task's scope. */
bool chip_set_read(struct job *job, struct task *task, const struct chip_reading *reading,
                   struct chip_set *set, struct error *err);
