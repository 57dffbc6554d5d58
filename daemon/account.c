#include "daemon/account.h"

#include "base/common.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum track track_of(const struct job_record *job) {
    if (job->ranks)
        return TRACK_RANKS;
    if (strcmp(job->device, "cuda") == 0)
        return TRACK_CUDA;
    return strcmp(job->device, "cpu") == 0 ? TRACK_CPU : TRACK_COUNT;
}

struct account *account_find(struct account *accounts, int64_t owner) {
    while (accounts && accounts->owner != owner)
        accounts = accounts->next;
    return accounts;
}

struct account *account_open(struct account **accounts, int64_t owner) {
    while (*accounts && (*accounts)->owner != owner)
        accounts = &(*accounts)->next;
    if (!*accounts && (*accounts = calloc(1, sizeof **accounts)))
        (*accounts)->owner = owner;
    return *accounts;
}

void account_free_all(struct account *accounts) {
    while (accounts) {
        struct account *next = accounts->next;
        account_clear(accounts);
        free(accounts);
        accounts = next;
    }
}

bool account_add(struct account *account, const struct job_record *job) {
    return line_add(job->blocked ? &account->blocked : &account->tracks[track_of(job)].line, job);
}

bool account_remove(struct account *account, const struct job_record *job) {
    for (enum track track = 0; track < TRACK_COUNT; track++)
        if (line_remove(&account->tracks[track].line, job))
            return true;
    return line_remove(&account->blocked, job);
}

void account_clear(struct account *account) {
    for (enum track track = 0; track < TRACK_COUNT; track++)
        line_clear(&account->tracks[track].line);
    line_clear(&account->blocked);
}

int64_t account_waiting(const struct account *account) {
    int64_t count = account->blocked.count;
    for (enum track track = 0; track < TRACK_COUNT; track++)
        count += account->tracks[track].line.count;
    return count;
}

int account_running(const struct account *account) {
    int count = 0;
    for (enum track track = 0; track < TRACK_COUNT; track++)
        count += account->tracks[track].running;
    return count;
}

/* Under a steady weight, recent use closes in on weight * half-life / ln 2. */
double account_recent(const struct account *account, double now) {
    double steady = account->weight * ACCOUNT_HALF_LIFE_SECONDS / M_LN2;
    return steady + (account->recent - steady) * exp2((account->recent_at - now) / ACCOUNT_HALF_LIFE_SECONDS);
}

void account_use(struct account *account, enum track track, int weight) {
    double now = clock_seconds();
    account->recent = account_recent(account, now);
    account->recent_at = now;
    account->weight += weight;
    account->tracks[track].running += weight > 0 ? 1 : -1;
}

/* Equal slots are equal device time from now on, and spare a user whose last job was long a wait behind every
 * job of the others. Past use decides whenever the slots cannot be split evenly. */
bool account_precedes(const struct account *account, const struct account *other, enum track track,
                      double now) {
    if (account->tracks[track].running != other->tracks[track].running)
        return account->tracks[track].running < other->tracks[track].running;
    double own = account_recent(account, now), others = account_recent(other, now);
    return own != others ? own < others : account->owner < other->owner;
}
