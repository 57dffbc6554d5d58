#include "storage/quota.h"

#include "base/size_text.h"
#include "storage/disk.h"
#include "storage/reserve.h"
#include "storage/users.h"

#include <stdatomic.h>

static bool fits(const struct storage *storage, int64_t used, int64_t bytes, const char *what,
                 struct error *err) {
    if (!storage->limits.disk_bytes || bytes <= storage->limits.disk_bytes - used)
        return true;
    return FAIL(err, ERROR_DISK_QUOTA, NULL,
                "%s would take you to at least %s, past your disk quota of %s. Delete files or jobs first.",
                what, size_text(used + bytes).text, size_text(storage->limits.disk_bytes).text);
}

bool quota_check(const struct storage *storage, int64_t owner, int64_t bytes, const char *what,
                 struct error *err) {
    return fits(storage, users_get(storage, owner)->disk_bytes, bytes, what, err);
}

bool quota_take(const struct storage *storage, int64_t owner, int64_t bytes, int64_t credit, const char *what,
                struct error *err) {
    if (storage->shares_disk && !reserve_check(storage->reserve, err))
        return false;
    struct user *user = users_get(storage, owner);
    int64_t used = user->disk_bytes;
    do {
        if (!fits(storage, used - credit, bytes, what, err))
            return false;
    } while (!atomic_compare_exchange_weak(&user->disk_bytes, &used, used + bytes));
    return true;
}

void quota_give_back(const struct storage *storage, int64_t owner, int64_t bytes) {
    users_get(storage, owner)->disk_bytes -= bytes;
}

bool quota_remove(const struct storage *storage, int64_t owner, const char *path) {
    int64_t freed = 0;
    bool removed = disk_remove_counting(path, &freed);
    quota_give_back(storage, owner, freed);
    return removed;
}
