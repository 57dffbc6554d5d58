#include "api/dismissed.h"

#include <stdlib.h>
#include <string.h>

/* Most of a whole record is its error, which a dismissed job does not show. */
struct dismissed {
    int64_t number, owner, created, started, finished;
    int priority;
    char id[JOB_ID_SIZE], root[JOB_ID_SIZE], process[JOB_PROCESS_SIZE], label[JOB_LABEL_SIZE];
    char device[sizeof(struct job_record){0}.device];
};

#define COPY_SHOWN(to, from)                                         \
    do {                                                             \
        (to)->number = (from)->number;                               \
        (to)->owner = (from)->owner;                                 \
        (to)->created = (from)->created;                             \
        (to)->started = (from)->started;                             \
        (to)->finished = (from)->finished;                           \
        (to)->priority = (from)->priority;                           \
        memcpy((to)->id, (from)->id, sizeof(to)->id);                \
        memcpy((to)->root, (from)->root, sizeof(to)->root);          \
        memcpy((to)->process, (from)->process, sizeof(to)->process); \
        memcpy((to)->label, (from)->label, sizeof(to)->label);       \
        memcpy((to)->device, (from)->device, sizeof(to)->device);    \
    } while (0)

void dismissed_keep(struct dismissed **table, const struct job_record *job) {
    if (!*table)
        *table = calloc(DISMISSED_PLACES, sizeof **table);
    struct dismissed *place = *table ? *table + job->number % DISMISSED_PLACES : NULL;
    if (place)
        COPY_SHOWN(place, job);
}

bool dismissed_find(const struct dismissed *table, int64_t number, struct job_record *job) {
    const struct dismissed *place = table ? table + number % DISMISSED_PLACES : NULL;
    if (!place || place->number != number)
        return false;
    *job = (struct job_record){.status = JOB_DISMISSED};
    COPY_SHOWN(job, place);
    return true;
}
