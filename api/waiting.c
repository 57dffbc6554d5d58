#include "api/waiting.h"

#include "base/common.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

struct preferences {
    bool asynchronous;
    double wait; /* NAN unless given */
};

/* If the preference at `text` has that name, what follows the name. */
static const char *after_name(const char *text, const char *name) {
    size_t length = strcspn(text, " \t=;,");
    return length == strlen(name) && strncasecmp(text, name, length) == 0 ? text + length : NULL;
}

/* The standard has a server pass over what it cannot read, and heed the first of a kind. */
static enum MHD_Result read_preferences(void *context, enum MHD_ValueKind kind, const char *name,
                                        const char *value) {
    (void)kind;
    struct preferences *found = context;
    for (const char *at = strcasecmp(name, "Prefer") == 0 ? value : NULL; at && *at;
         at += strcspn(at, ",;")) {
        at += strspn(at, ",; \t");
        found->asynchronous |= after_name(at, "respond-async") != NULL;
        const char *seconds = after_name(at, "wait");
        if (seconds)
            seconds += strspn(seconds, " \t=\"");
        if (seconds && isdigit((unsigned char)*seconds) && isnan(found->wait))
            found->wait = (double)LESSER(strtoull(seconds, NULL, 10), INT32_MAX);
    }
    return MHD_YES;
}

double waiting_preferred_seconds(const struct request *request) {
    struct preferences found = {false, NAN};
    (void)MHD_get_connection_values(request->connection, MHD_HEADER_KIND, read_preferences, &found);
    return !isnan(found.wait) ? found.wait : found.asynchronous ? 0 : INFINITY;
}

static void leave(void *context) {
    struct request *request = context;
    if (!request->waiter.placed)
        return;
    LIST_REMOVE(request, waiter.link);
    request->waiter.placed = false;
    request->api->waiting_count--;
}

/* Resumes the requests that `is_due` picks, among those that have begun to wait. */
static void release(struct api *api, bool (*is_due)(const struct request *, int64_t), int64_t number) {
    for (struct request *request = LIST_FIRST(&api->waiting), *next; request; request = next) {
        next = LIST_NEXT(request, waiter.link);
        if (request->waiter.until > 0 && is_due(request, number)) {
            leave(request);
            request_resume(request);
        }
    }
}

static bool has_left(const struct request *request, int64_t unused) {
    (void)unused;
    return request_has_left(request);
}

static bool check_room(const struct request *request, struct error *err) {
    const struct api *api = request->api;
    int own = 0, own_most = api->waiting_most / 2;
    for (const struct request *other = api->waiting_count >= own_most ? LIST_FIRST(&api->waiting) : NULL;
         other; other = LIST_NEXT(other, waiter.link))
        own += other->user == request->user;
    return (own < own_most && api->waiting_count < api->waiting_most) ||
           FAIL(err, own < own_most ? ERROR_UNAVAILABLE : ERROR_QUOTA, NULL,
                "%d requests are already waiting, so this job was not accepted. Send it with \"Prefer: "
                "respond-async\".",
                own < own_most ? api->waiting_count : own);
}

bool waiting_admit(struct request *request, struct error *err) {
    if (!check_room(request, err)) {
        release(request->api, has_left, 0);
        if (!check_room(request, err))
            return false;
    }
    LIST_INSERT_HEAD(&request->api->waiting, request, waiter.link);
    request->waiter.placed = true;
    request->api->waiting_count++;
    return scope_defer(&request->scope, leave, request, err);
}

void waiting_begin(struct request *request) {
    request->waiter.until = clock_seconds() + request->waiter.seconds;
    request->api->waiting_check = fmin(request->api->waiting_check, request->waiter.until);
}

static bool waits_for(const struct request *request, int64_t number) {
    return request->job.number == number;
}

void waiting_note_ended(struct api *api, int64_t number) {
    release(api, waits_for, number);
}

static bool is_out_of_time(const struct request *request, int64_t unused) {
    (void)unused;
    struct api *api = request->api;
    if (api->stopping || request->waiter.until <= clock_seconds())
        return true;
    api->waiting_check = fmin(api->waiting_check, request->waiter.until);
    return false;
}

double waiting_turn(struct api *api) {
    if (api->stopping || api->waiting_check <= clock_seconds()) {
        api->waiting_check = INFINITY;
        release(api, is_out_of_time, 0);
    }
    return api->waiting_check;
}
