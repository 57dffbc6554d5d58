#include "storage/submission.h"

#include "base/json.h"
#include "storage/address.h"
#include "storage/quota.h"
#include "storage/reserve.h"

#include <string.h>

struct submitted {
    struct submitted *next;
    const struct storage *storage;
    struct job_record job;
    const char *request;
    json_t *needs; /* job id to the input that takes its output */
    json_t *keys;
};

static bool recall(struct database *database, struct submission *submission, struct error *refusal,
                   struct error *err) {
    STATEMENT_IN_USE sqlite3_stmt *row = DATABASE_QUERY(
        database, err,
        "SELECT " JOB_COLUMNS ", fingerprint FROM jobs WHERE owner = ?1 AND idempotency_key = ?2",
        INTEGER(submission->owner), TEXT(submission->key));
    if (!queue_read_job(row, &submission->job, err))
        return false;
    submission->repeated = submission->job.number;
    if (submission->repeated &&
        strcmp(database_text(row, sqlite3_column_count(row) - 1), submission->fingerprint) != 0)
        error_set(refusal, ERROR_CONFLICT, "Idempotency-Key",
                  "That key was used for another request, which made job %s. Give each request its own key.",
                  submission->job.id);
    return true;
}

bool submission_recall(struct submission *submission, struct error *err) {
    for (const struct claim *claim = *submission->storage->claims; claim && submission->key;
         claim = claim->next)
        submission->follows |= claim->owner == submission->owner && claim->idempotency_key &&
                               strcmp(claim->idempotency_key, submission->key) == 0;
    err->kind = ERROR_NONE;
    return !submission->key || submission->follows ||
           (recall(submission->storage->queue->database, submission, err, err) && err->kind == ERROR_NONE);
}

static bool note_file(void *context, const char *field, json_t *file, struct error *err) {
    struct submitted *submitted = context;
    const char *address = json_member_text(file, "address");
    struct output_name output;
    if (address_names_output(address, &output))
        json_put(submitted->needs, output.job, json_string(field));
    return !address_is_own_file(address) ||
           holds_add_input(submitted->storage, submitted->job.owner, address, submitted->job.id,
                           submitted->keys, err) ||
           FAIL(err, err->kind, field, "%s", err->detail);
}

static bool note_inputs_and_outputs(struct submission *submission, struct submitted *submitted,
                                    const json_t *request, const json_t *saved, struct error *err) {
    if (!address_each_file(json_object_get(request, "inputs"), note_file, submitted, err))
        return false;
    for (size_t i = 0; i < json_array_size(saved); i++)
        if (!holds_add_output(submission->storage, submission->owner,
                              json_string_value(json_array_get(saved, i)), submitted->job.id,
                              submission->keys, submitted->keys, err))
            return false;
    (void)json_object_update(submission->keys, submitted->keys);
    return true;
}

const char *submission_add(struct submission *submission, const struct job_record *job, const json_t *request,
                           const json_t *saved, struct error *err) {
    struct scope *scope = submission->scope;
    const char *text = json_write(scope, request, err);
    if (!text)
        return NULL;
    for (const struct submitted *earlier = submission->first; earlier && job->root[0];
         earlier = earlier->next)
        if (strcmp(earlier->job.process, job->process) == 0 && strcmp(earlier->request, text) == 0)
            return earlier->job.id;
    if (!submission->keys)
        submission->keys = json_keep(scope, json_object(), err);
    struct submitted *submitted = SCOPE_NEW(scope, struct submitted, 1, err);
    if (!submitted || !submission->keys)
        return NULL;
    *submitted = (struct submitted){NULL,
                                    submission->storage,
                                    *job,
                                    text,
                                    json_keep(scope, json_object(), err),
                                    json_keep(scope, json_object(), err)};
    if (!submitted->needs || !submitted->keys ||
        !note_inputs_and_outputs(submission, submitted, request, saved, err))
        return NULL;
    *(submission->last ? &submission->last->next : &submission->first) = submitted;
    submission->last = submitted;
    submission->count++;
    return submitted->job.id;
}

bool submission_refuse_need(const struct job_record *need, const char *field, struct error *err) {
    bool failed = need->status == JOB_FAILED;
    return FAIL(err, ERROR_INPUT, field, "Job %s has no results: it %s%s", need->id,
                failed ? "failed: " : "was dismissed.", failed ? need->error.detail : "");
}

/* A job that was live or successful when the request was read may have failed or gone since. */
static bool check_needs(struct database *database, struct submission *submission,
                        const struct submitted *submitted, struct error *err) {
    const char *id;
    const json_t *field;
    json_object_foreach(submitted->needs, id, field) {
        const struct submitted *own = submission->first;
        while (own && strcmp(own->job.id, id) != 0)
            own = own->next;
        struct job_record need;
        struct error failure;
        if (own)
            continue;
        if (queue_find(&(struct queue){database}, submission->owner, id, &need, &failure)) {
            if (need.status == JOB_FAILED || need.status == JOB_DISMISSED)
                (void)submission_refuse_need(&need, json_string_value(field), &submission->change.error);
        } else if (failure.kind == ERROR_NOT_FOUND) {
            error_set(&submission->change.error, ERROR_INPUT, json_string_value(field), "%s", failure.detail);
        } else {
            *err = failure;
            return false;
        }
    }
    return true;
}

static bool insert(struct database *database, struct submission *submission, struct submitted *submitted,
                   struct error *err) {
    const struct job_record *job = &submitted->job;
    if (!change_add_job(database, &submission->change, &submitted->job, submitted->request, err))
        return false;
    const char *name;
    const json_t *value;
    json_object_foreach(submitted->keys, name, value) {
        if (!DATABASE_RUN(database, err, "INSERT INTO holds (job, owner, key) VALUES (?1, ?2, ?3)",
                          INTEGER(job->number), INTEGER(job->owner), TEXT(name)))
            return false;
    }
    json_object_foreach(submitted->needs, name, value) {
        if (!DATABASE_RUN(
                database, err,
                "INSERT INTO dependencies (job, needs, field) SELECT ?1, number, ?3 FROM jobs WHERE id = ?2",
                INTEGER(job->number), TEXT(name), TEXT(json_string_value(value))))
            return false;
    }
    return json_object_size(submitted->needs) == 0 ||
           DATABASE_RUN(
               database, err,
               "UPDATE jobs SET blockers = (SELECT count(*) FROM dependencies JOIN jobs AS need"
               " ON need.number = needs WHERE job = ?1 AND need.status != 'successful') WHERE number = ?1",
               INTEGER(job->number));
}

static bool apply(struct database *database, struct change *change, struct error *err) {
    struct submission *submission = change->context;
    int64_t revoked = 0;
    if (!DATABASE_INTEGER(database, &revoked, err, "SELECT revoked FROM users WHERE id = ?1",
                          INTEGER(submission->owner)) ||
        (submission->key && !recall(database, submission, &change->error, err)))
        return false;
    if (submission->repeated)
        return true;
    if (submission->follows)
        error_set(&change->error, ERROR_CONFLICT, "Idempotency-Key",
                  "Another request with that key was refused just now. Send this one again.");
    else if (revoked)
        error_set(&change->error, ERROR_UNAUTHORIZED, "Authorization", "That token has been revoked.");
    else
        (void)reserve_check(submission->storage->reserve, &change->error);
    for (const struct submitted *submitted = submission->first; submitted; submitted = submitted->next)
        if (!check_needs(database, submission, submitted, err))
            return false;
    if (change->error.kind != ERROR_NONE)
        return true;
    for (struct submitted *submitted = submission->first; submitted; submitted = submitted->next)
        if (!insert(database, submission, submitted, err))
            return false;
    submission->job = submission->last->job;
    return !submission->key ||
           DATABASE_RUN(
               database, err, "UPDATE jobs SET idempotency_key = ?2, fingerprint = ?3 WHERE number = ?1",
               INTEGER(submission->job.number), TEXT(submission->key), TEXT(submission->fingerprint));
}

static void on_committed(void *context) {
    struct submission *submission = context;
    holds_release(&submission->claim);
    submission->error = submission->change.error;
    submission->done(submission->context);
}

bool submission_commit(struct submission *submission, void (*done)(void *context), void *context,
                       struct error *err) {
    const struct storage *storage = submission->storage;
    if (!submission->follows &&
        (!quota_check(storage, submission->owner, 1, "Any result", err) ||
         !holds_claim_keys(storage, submission->owner, submission->keys, &submission->claim, err)))
        return false;
    submission->claim.idempotency_key = submission->key;
    submission->done = done;
    submission->context = context;
    submission->change = (struct change){.kind = CHANGE_OTHER, .apply = apply};
    committer_add(storage->committer, &submission->change, on_committed, submission);
    return true;
}
