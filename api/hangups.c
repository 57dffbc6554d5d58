#include "api/hangups.h"

#include "base/common.h"
#include "storage/disk.h"

#include <math.h>
#include <sys/epoll.h>

#define SWEEP_SECONDS 0.5

struct hangups {
    int epoll, connections;
    double next_sweep;
};

struct hangups *hangups_open(struct scope *scope, struct error *err) {
    struct hangups *hangups = SCOPE_NEW(scope, struct hangups, 1, err);
    if (!hangups)
        return NULL;
    hangups->epoll = epoll_create1(EPOLL_CLOEXEC);
    bool opened =
        hangups->epoll < 0 ? disk_fail(err, "watch its connections") : disk_keep(scope, hangups->epoll, err);
    return opened ? hangups : NULL;
}

void hangups_watch(void *hangups, struct MHD_Connection *connection, void **unused,
                   enum MHD_ConnectionNotificationCode event) {
    (void)unused;
    struct hangups *watch = hangups;
    bool started = event == MHD_CONNECTION_NOTIFY_STARTED;
    int socket = MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
    (void)epoll_ctl(watch->epoll, started ? EPOLL_CTL_ADD : EPOLL_CTL_DEL, socket,
                    &(struct epoll_event){.events = EPOLLRDHUP, .data.fd = socket});
    watch->connections += started ? 1 : -1;
}

double hangups_sweep(struct hangups *hangups) {
    double now = clock_seconds();
    if (now >= hangups->next_sweep) {
        hangups->next_sweep = now + SWEEP_SECONDS;
        struct epoll_event events[1024];
        /* The client has already closed this direction, so nothing is lost; but the call raises a fresh edge.
         */
        for (int i = epoll_wait(hangups->epoll, events, COUNT_OF(events), 0); i > 0; i--)
            (void)shutdown(events[i - 1].data.fd, SHUT_RD);
    }
    return hangups->connections ? hangups->next_sweep : INFINITY;
}
