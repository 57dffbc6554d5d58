#include "api/order_ranks.h"

#include <limits.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

static const double LEAST_WEIGHT = 1e-30, MOST_WEIGHT = 1e30;

static bool refuse_process(const struct request *request, const json_t *process, struct error *err) {
    const json_t *processes = scheduler_processes(request->api->scheduler);
    char names[400] = "";
    for (size_t i = 0; i < json_array_size(processes); i++) {
        const json_t *other = json_array_get(processes, i);
        if (json_is_true(json_object_get(other, "distributed")))
            (void)snprintf(names + strlen(names), sizeof names - strlen(names), "%s%s", *names ? ", " : "",
                           json_member_text(other, "id"));
    }
    return FAIL(err, ERROR_INPUT, "run.ranks",
                "%s runs on one device, so leave \"run.ranks\" out. The processes that take it are: %s.",
                json_member_text(process, "id"), names);
}

static bool check_balance(const json_t *balance, int ranks, struct error *err) {
    JSON_SCOPED json_t *names = json_pack("[sss]", "equal", "device", "measured");
    if (!json_is_array(balance))
        return (json_is_string(balance) && json_find(names, NULL, json_string_value(balance))) ||
               FAIL(err, ERROR_INPUT, "run.balance",
                    "\"run.balance\" must be \"equal\", \"device\", \"measured\" or a list of weights.");
    if (json_array_size(balance) != (size_t)ranks)
        return FAIL(err, ERROR_INPUT, "run.balance",
                    "\"run.balance\" has %zu weights for %d ranks. Give one for each.",
                    json_array_size(balance), ranks);
    for (int rank = 0; rank < ranks; rank++) {
        double weight = json_number_value(json_array_get(balance, rank));
        if (weight < LEAST_WEIGHT || weight > MOST_WEIGHT)
            return FAIL(err, ERROR_INPUT, "run.balance",
                        "The weight of rank %d must be a positive number, from %g to %g.", rank, LEAST_WEIGHT,
                        MOST_WEIGHT);
    }
    return true;
}

bool order_ranks(const struct request *request, const json_t *process, const json_t *run, json_t *order,
                 struct job_record *job, struct error *err) {
    json_t *ranks = json_object_get(run, "ranks"), *balance = json_object_get(run, "balance");
    balance = json_is_null(balance) ? NULL : balance;
    if (!ranks || json_is_null(ranks))
        return !balance || FAIL(err, ERROR_INPUT, "run.balance",
                                "\"run.balance\" shares a job among ranks, so give \"run.ranks\" too.");
    if (!json_is_true(json_object_get(process, "distributed")))
        return refuse_process(request, process, err);
    double count = json_number_value(ranks);
    if (count < 1 || count > INT_MAX || count != floor(count))
        return FAIL(err, ERROR_INPUT, "run.ranks",
                    "\"run.ranks\" must be a whole number of ranks, such as 2.");
    job->ranks = (int)count;
    if (balance && !check_balance(balance, job->ranks, err))
        return false;
    json_put(order, "ranks", json_integer(job->ranks));
    json_put(order, "balance", balance ? json_incref(balance) : json_string("measured"));
    return scheduler_place_ranks(request->api->scheduler, order, job, err);
}
