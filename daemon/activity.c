/* What a live job is doing: its progress, or its place in the queue and why it waits. A poll comes here, so
 * nothing reads the database or walks a line. */
#include "base/common.h"
#include "base/size_text.h"
#include "daemon/scheduling.h"

#include <stdarg.h>
#include <stdio.h>

__attribute__((format(printf, 2, 3))) static const char *say(struct scheduler *scheduler, const char *format,
                                                             ...) {
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(scheduler->reason, sizeof scheduler->reason, format, arguments);
    va_end(arguments);
    return scheduler->reason;
}

/* Users are taken to start their jobs by turns, in the order that fair share has now. */
static int64_t position_of(const struct scheduler *scheduler, const struct account *account, enum track track,
                           int64_t own_ahead) {
    int64_t position = own_ahead + 1;
    double now = clock_seconds();
    for (const struct account *other = scheduler->accounts; other; other = other->next) {
        int64_t count = other == account ? 0 : other->tracks[track].line.count;
        position += count > own_ahead ? own_ahead + account_precedes(other, account, track, now) : count;
    }
    return position;
}

static const char *explain_memory(struct scheduler *scheduler, const struct delay *delay, enum track track) {
    struct size_text need = size_text(delay->need), room = size_text(GREATER(delay->room, 0));
    if (delay->obstacle != OBSTACLE_FOREIGN)
        return say(scheduler, "Waiting for %s memory: the job needs %s, and other jobs leave %s.",
                   delay->obstacle == OBSTACLE_HOST_MEMORY ? "host" : "GPU", need.text, room.text);
    if (scheduler->pool.devices[delay->device].crowded)
        return "Waiting for GPU memory: another program leaves too little for a worker to start.";
    if (track == TRACK_RANKS && delay->room >= 0 && delay->room < delay->need)
        return say(scheduler, "Waiting for GPU memory: another program leaves %s, and the ranks need more.",
                   room.text);
    if (delay->room < 0 || delay->room >= delay->need)
        return say(scheduler, "Waiting to learn whether the GPU has %s free.", need.text);
    return say(scheduler, "Waiting for GPU memory: the job needs %s, and another program leaves %s.",
               need.text, room.text);
}

static const char *explain(struct scheduler *scheduler, const struct standing *standing, enum track track,
                           int64_t number) {
    const struct settings *settings = scheduler->pool.settings;
    for (int i = 0; i < standing->delay_count; i++)
        if (standing->delays[i].job == number && standing->delays[i].obstacle >= OBSTACLE_HOST_MEMORY)
            return explain_memory(scheduler, &standing->delays[i], track);
    switch (standing->delay_count ? standing->delays[standing->delay_count - 1].obstacle : OBSTACLE_NONE) {
    case OBSTACLE_NONE:
        return "Waiting for its turn.";
    case OBSTACLE_QUOTA:
        return say(scheduler, "Waiting for one of your jobs to end: a user may run %d at once.",
                   settings->quota_running);
    case OBSTACLE_BROKEN:
        if (track == TRACK_RANKS)
            return "Waiting to try again: the ranks could not be launched.";
        return say(
            scheduler, "Waiting for a device to recover. %s",
            scheduler->pool.devices[standing->delays[standing->delay_count - 1].device].problem.detail);
    case OBSTACLE_SLOTS:
        return track == TRACK_CUDA ? "Waiting for a slot on a GPU." : "Waiting for a slot on the CPU.";
    case OBSTACLE_RANKS:
        return "Waiting for a job on ranks, which has its devices to itself.";
    case OBSTACLE_BUSY:
        return "Waiting for the jobs on its ranks' devices to end.";
    case OBSTACLE_ALONE:
        return "Waiting because one of your workers died: the jobs that it had run one at a time.";
    default:
        return "Waiting behind your earlier jobs, which wait for memory.";
    }
}

static struct job_activity describe_attempt(struct scheduler *scheduler, const struct attempt *attempt,
                                            const struct job_record *job) {
    struct job_activity activity = {attempt->progress, attempt->message, attempt->log ? attempt->log : "", 0};
    if (job->status == JOB_ACCEPTED)
        return (struct job_activity){0, attempt->sent ? "Starting." : "Waiting for its worker to start.",
                                     activity.log, 1};
    if (attempt->worker && attempt->ask.bytes)
        activity.message =
            say(scheduler, "Paused until it can have %s of %s memory.", size_text(attempt->ask.bytes).text,
                attempt->ask.memory == MEMORY_HOST ? "host" : "GPU");
    return activity;
}

struct job_activity scheduler_activity(struct scheduler *scheduler, const struct job_record *job) {
    const struct attempt *attempt = scheduler_find(scheduler, job->number);
    if (attempt)
        return describe_attempt(scheduler, attempt, job);
    const struct account *account = account_find(scheduler->accounts, job->owner);
    enum track track = track_of(job);
    struct job_activity activity = {0, "", "", 0};
    if (job->status != JOB_ACCEPTED || !account || track == TRACK_COUNT)
        return activity;
    const struct standing *standing = &account->tracks[track];
    activity.position = position_of(scheduler, account, track, line_ahead_of(&standing->line, job));
    if (job->blocked)
        activity.message = "Waiting for the jobs whose outputs it takes.";
    else if (scheduler->draining)
        activity.message = "Waiting for the server, which is draining and starts no job.";
    else
        activity.message = explain(scheduler, standing, track, job->number);
    return activity;
}
