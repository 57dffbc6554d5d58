/* Recognises a set of chips, and gives the job its `predictions` and their figures. */
#pragma once
#include "workers/processes/common/chip_set.h"
#include "workers/processes/common/sar_file.h"

/* Reads the listed chips as the model wants them. */
bool recognition_read(struct job *job, struct task *task, const struct sar_model *model, bool strict,
                      struct chip_set *set, struct error *err);

/* With no chips, it reports just the classes. */
bool recognition_run(struct job *job, struct task *task, const struct sar_file *stored,
                     const struct chip_set *set, struct error *err);
