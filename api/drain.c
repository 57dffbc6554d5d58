/* /drain: an administrator holds the queue, as before maintenance, and lets it go again. */
#include "api/reply.h"
#include "api/routes.h"

bool drain_get(struct request *request, struct error *err) {
    if (!users_check_administrator(request, err))
        return false;
    const struct scheduler *scheduler = request->api->scheduler;
    struct scheduler_counters counters = scheduler_counters(scheduler);
    return reply_json(request,
                      json_pack("{sb sI sI}", "draining", scheduler_is_draining(scheduler), "running",
                                (json_int_t)counters.running, "waiting", (json_int_t)counters.waiting),
                      err);
}

bool drain_post(struct request *request, struct error *err) {
    return users_check_administrator(request, err) &&
           scheduler_set_draining(request->api->scheduler, true, err) && drain_get(request, err);
}

bool drain_delete(struct request *request, struct error *err) {
    return users_check_administrator(request, err) &&
           scheduler_set_draining(request->api->scheduler, false, err) && drain_get(request, err);
}
