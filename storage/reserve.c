#include "storage/reserve.h"

#include "storage/disk.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <unistd.h>

enum { RESERVE_BYTES = 4 << 20 };

struct reserve {
    int file;
    bool held;
    pthread_mutex_t lock;
};

struct reserve *reserve_open(struct scope *scope, const char *state, struct error *err) {
    struct reserve *reserve = SCOPE_NEW(scope, struct reserve, 1, err);
    const char *path = scope_printf(scope, err, "%s/queue.reserve", state);
    if (!reserve || !path)
        return NULL;
    *reserve = (struct reserve){.file = open(path, O_RDWR | O_CREAT | O_TRUNC | O_CLOEXEC, 0600),
                                .lock = PTHREAD_MUTEX_INITIALIZER};
    return (reserve->file < 0 ? disk_cannot_use(path, err) : disk_keep(scope, reserve->file, err)) ? reserve
                                                                                                   : NULL;
}

bool reserve_release(struct reserve *reserve) {
    (void)pthread_mutex_lock(&reserve->lock);
    bool released = reserve->held && ftruncate(reserve->file, 0) == 0;
    reserve->held = false;
    (void)pthread_mutex_unlock(&reserve->lock);
    return released;
}

bool reserve_check(struct reserve *reserve, struct error *err) {
    int fault = 0;
    (void)pthread_mutex_lock(&reserve->lock);
    if (!reserve->held) {
        /* Asking for twice as much keeps it from taking back the very room that it gave. */
        fault = posix_fallocate(reserve->file, 0, (off_t)2 * RESERVE_BYTES);
        reserve->held = ftruncate(reserve->file, fault ? 0 : RESERVE_BYTES) == 0 && !fault;
    }
    (void)pthread_mutex_unlock(&reserve->lock);
    errno = fault;
    return (fault != ENOSPC && fault != EDQUOT) ||
           disk_fail(err, "take on more until files or jobs are deleted");
}
