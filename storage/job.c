#include "storage/job.h"

#include "base/timestamp.h"

#include <sodium.h>
#include <stdio.h>
#include <string.h>

static const char *const status_names[] = {"accepted", "running", "successful", "failed", "dismissed"};

struct job_record job_record_new(int64_t owner, const char *process, const char *device) {
    struct job_record job = {.owner = owner, .status = JOB_ACCEPTED, .created = timestamp_now()};
    (void)snprintf(job.process, sizeof job.process, "%s", process);
    (void)snprintf(job.device, sizeof job.device, "%s", device);
    /* A version 7 UUID begins with the time, so the jobs of one commit share a page of the index. */
    uint16_t random[5];
    randombytes_buf(random, sizeof random);
    uint64_t milliseconds = (uint64_t)job.created / 1000;
    (void)snprintf(job.id, sizeof job.id, "%08x-%04x-7%03x-%04x-%04x%04x%04x", (uint32_t)(milliseconds >> 16),
                   (uint16_t)milliseconds, random[0] & 0xfff, 0x8000 | (random[1] & 0x3fff), random[2],
                   random[3], random[4]);
    return job;
}

const char *job_status_name(enum job_status status) {
    return status_names[status];
}

enum job_status job_status_from_name(const char *name) {
    enum job_status status = JOB_ACCEPTED;
    while (status < JOB_STATUS_COUNT && strcmp(name, status_names[status]) != 0)
        status++;
    return status;
}
