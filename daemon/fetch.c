#include "daemon/fetch.h"

#include "api/errands.h"
#include "api/outbound.h"
#include "api/remote_input.h"
#include "base/common.h"
#include "base/json.h"
#include "base/timestamp.h"
#include "daemon/attempt.h"
#include "storage/disk.h"
#include "storage/quota.h"

#include <fcntl.h>
#include <inttypes.h>
#include <math.h>
#include <string.h>
#include <unistd.h>

enum { AT_ONCE_EACH = 4 };

struct fetcher {
    const struct api_options *options;
    const struct storage *storage;
    struct scheduler *scheduler;
    struct errands *errands;
    bool stopping;
};

/* It belongs to its attempt's scope. */
struct download {
    struct attempt *attempt;
    struct outbound outbound;
    const char *name;
    int descriptor;
    int64_t size, counted; /* the latter against the quota */
    struct error error;
};

static bool take(void *context, const char *data, size_t size, int64_t announced, struct error *err) {
    struct download *download = context;
    const struct attempt *attempt = download->attempt;
    download->size += (int64_t)size;
    int64_t expected = GREATER(download->size, announced), most = download->outbound.options->fetch_bytes;
    if (expected > (most ? most : INT64_MAX / 1024))
        return FAIL(
            err, ERROR_TOO_LARGE, NULL,
            "The file has over %" PRId64 " bytes, which is the setting fetch_size. Upload it instead.", most);
    if (!quota_take(attempt->storage, attempt->job.owner, expected - download->counted, 0, "The download",
                    err))
        return false;
    download->counted = expected;
    return disk_write(download->descriptor, data, size) || disk_fail(err, "store the download");
}

/* Not in the scratch area, which the user's workers can change. */
static bool store(struct download *download, struct error *err) {
    SCOPED struct scope scope = {0};
    struct attempt *attempt = download->attempt;
    attempt->scratch =
        storage_make_temporary(&attempt->scope, attempt->storage, attempt->job.owner, AREA_INCOMING, err);
    const char *path =
        attempt->scratch ? scope_printf(&scope, err, "%s/%s", attempt->scratch, download->name) : NULL;
    if (!path)
        return false;
    download->descriptor = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (download->descriptor < 0)
        return disk_fail(err, "store the download");
    return disk_keep(&scope, download->descriptor, err) && outbound_perform(&download->outbound, err) &&
           (fsync(download->descriptor) == 0 || disk_fail(err, "store the download"));
}

/* Publishing counts the bytes again. */
static void run_download(void *context) {
    struct download *download = context;
    struct error err;
    if (!store(download, &err))
        download->error = err;
    quota_give_back(download->attempt->storage, download->attempt->job.owner, download->counted);
}

static void on_downloaded(void *context) {
    const struct download *download = context;
    struct attempt *attempt = download->attempt;
    if (download->outbound.cancelled) {
        attempt_requeue(attempt);
    } else if (download->error.kind != ERROR_NONE) {
        attempt_fail(attempt, &download->error);
    } else {
        const char *media = "application/octet-stream";
        JSON_SCOPED json_t *process =
            json_pack("{s[{ss s[s]}]}", "outputs", "name", FETCH_OUTPUT, "media", media);
        JSON_SCOPED json_t *done = json_pack("{s{s{ss ss}} s{s{ss} sI}}", "outputs", FETCH_OUTPUT, "file",
                                             download->name, "media", media, "report", "inputs", "url",
                                             download->outbound.url, "bytes", (json_int_t)download->size);
        attempt_succeed(attempt, process, done);
    }
}

static void on_over(void *context, struct attempt *attempt) {
    const struct fetcher *fetcher = context;
    int64_t number = attempt->job.number;
    bool changed = attempt->settle.applied;
    errand_finish(errands_find_started(fetcher->errands, number));
    attempt_free(attempt);
    if (changed)
        scheduler_note_changed(fetcher->scheduler, number);
}

static void on_started(void *context) {
    struct download *download = context;
    struct attempt *attempt = download->attempt;
    const struct fetcher *fetcher = attempt->listener.context;
    if (attempt->start.applied)
        scheduler_note_changed(fetcher->scheduler, attempt->job.number);
    loop_offload(&attempt->chore, run_download, on_downloaded, download);
}

static struct download *prepare(const struct fetcher *fetcher, struct attempt *attempt, struct error *err) {
    const json_t *request =
        queue_json(fetcher->storage->queue, &attempt->scope, attempt->job.number, DOCUMENT_REQUEST, err);
    struct download *download = request ? SCOPE_NEW(&attempt->scope, struct download, 1, err) : NULL;
    if (!download)
        return NULL;
    const json_t *inputs = json_object_get(request, "inputs");
    *download = (struct download){.attempt = attempt,
                                  .name = json_member_text(inputs, "name"),
                                  .outbound = {.options = fetcher->options,
                                               .url = json_member_text(inputs, "url"),
                                               .seconds = fetcher->options->fetch_seconds,
                                               .take = take,
                                               .context = download}};
    return download;
}

static void start(void *context, struct errand *errand) {
    struct fetcher *fetcher = context;
    struct job_record job;
    struct error err;
    bool known = queue_get(fetcher->storage->queue, errand->number, &job, &err);
    if (known && (!job.number || job.status != JOB_ACCEPTED ||
                  errands_find_started(fetcher->errands, job.number) != errand)) {
        errand_finish(errand);
        return;
    }
    struct attempt *attempt =
        known ? attempt_new(fetcher->storage, &job, (struct attempt_listener){NULL, on_over, fetcher}) : NULL;
    struct download *download = attempt ? prepare(fetcher, attempt, &err) : NULL;
    if (!download) {
        if (attempt)
            attempt_free(attempt);
        errand_postpone(errand, 1);
        return;
    }
    errand->state = download;
    attempt->job.started = timestamp_now();
    attempt->start = (struct change){.kind = CHANGE_START, .job = attempt->job};
    attempt_log(attempt, "Downloading %s.", download->name);
    committer_add(fetcher->storage->committer, &attempt->start, on_started, download);
}

void fetcher_note(struct fetcher *fetcher, const struct job_record *job) {
    if (strcmp(job->device, FETCH_DEVICE) != 0)
        return;
    const struct errand *errand = errands_find_started(fetcher->errands, job->number);
    if (!errand && job->status == JOB_ACCEPTED)
        errands_add(fetcher->errands, job->owner, job->number, 0);
    if (errand && !job_is_live(job)) {
        struct download *download = errand->state;
        download->outbound.cancelled = download->attempt->cancelled = true;
    }
}

double fetcher_turn(struct fetcher *fetcher) {
    double next = fetcher->stopping ? INFINITY : errands_turn(fetcher->errands);
    /* An attempt's deadline is for trying a failed commit again. */
    for (struct errand *errand = errands_next_started(fetcher->errands, NULL), *following; errand;
         errand = following) {
        following = errands_next_started(fetcher->errands, errand);
        struct attempt *attempt = ((struct download *)errand->state)->attempt;
        if (attempt->deadline > clock_seconds())
            next = fmin(next, attempt->deadline);
        else if (fetcher->stopping)
            on_over(fetcher, attempt);
        else
            attempt_commit(attempt);
    }
    return next;
}

void fetcher_stop(struct fetcher *fetcher) {
    fetcher->stopping = true;
    for (const struct errand *errand = NULL; (errand = errands_next_started(fetcher->errands, errand));)
        ((struct download *)errand->state)->outbound.cancelled = true;
}

bool fetcher_has_stopped(const struct fetcher *fetcher) {
    return fetcher->stopping && !errands_next_started(fetcher->errands, NULL);
}

static void note_waiting(void *fetcher, const struct job_record *job) {
    fetcher_note(fetcher, job);
}

struct fetcher *fetcher_open(struct scope *scope, const struct api_options *options,
                             const struct storage *storage, struct scheduler *scheduler, struct error *err) {
    struct fetcher *fetcher = SCOPE_NEW(scope, struct fetcher, 1, err);
    if (!fetcher)
        return NULL;
    *fetcher = (struct fetcher){options, storage, scheduler,
                                errands_open(scope, AT_ONCE_EACH, start, fetcher, err), false};
    return fetcher->errands && queue_each_accepted(storage->queue, note_waiting, fetcher, err) ? fetcher
                                                                                               : NULL;
}
