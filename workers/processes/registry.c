/* The processes that a worker offers, in the order in which they are listed. */
#include "workers/process.h"

extern const struct process calibrate_process;
extern const struct process cube_cnn_classify_process;
extern const struct process cube_cnn_train_process;
extern const struct process inspect_process;

const struct process *const processes[] = {
    &inspect_process, &calibrate_process, &cube_cnn_train_process, &cube_cnn_classify_process, NULL,
};
