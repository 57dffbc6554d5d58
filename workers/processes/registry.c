/* The processes that a worker offers, in the order in which they are listed. */
#include "workers/process.h"

const struct process *const processes[] = {
    NULL,
};
