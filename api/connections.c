#include "api/connections.h"

#include "base/common.h"
#include "storage/disk.h"

#include <math.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/queue.h>

#define SWEEP_SECONDS 0.5

enum {
    SPARE_SHARE = 8, /* one connection in this many is kept free; libmicrohttpd accepts up to ten at a time */
    HOLDERS = 256,   /* users whose ids differ by a multiple of this count as one */
};

struct connection {
    struct connections *all;
    struct request *request;
    int socket;
    bool evicted;
    TAILQ_ENTRY(connection) link;
};

struct connections {
    TAILQ_HEAD(, connection) list; /* by the start or end of the latest request, oldest first */
    int epoll, most, leaving;
    struct connection_counts counts;
    double next_sweep;
};

struct connections *connections_open(struct scope *scope, int most, struct error *err) {
    struct connections *all = SCOPE_NEW(scope, struct connections, 1, err);
    if (!all)
        return NULL;
    *all = (struct connections){.epoll = epoll_create1(EPOLL_CLOEXEC), .most = most};
    TAILQ_INIT(&all->list);
    bool opened =
        all->epoll < 0 ? disk_fail(err, "watch its connections") : disk_keep(scope, all->epoll, err);
    return opened ? all : NULL;
}

/* A user gives up the newest request, which has the least work to lose, and strangers the oldest connection.
 * A suspended connection would not notice; those have limits of their own. */
static void evict(struct connections *all) {
    struct {
        int count;
        struct connection *victim;
    } holders[1 + HOLDERS] = {0}, *largest = holders;
    struct connection *connection;
    TAILQ_FOREACH(connection, &all->list, link) {
        const struct request *request = connection->request;
        if (connection->evicted || (request && request->suspended))
            continue;
        int64_t index = request && request->user ? 1 + request->user % HOLDERS : 0;
        if (index || !holders[index].victim)
            holders[index].victim = connection;
        if (++holders[index].count > largest->count)
            largest = &holders[index];
    }
    if (!largest->victim)
        return;
    (void)shutdown(largest->victim->socket, SHUT_RDWR);
    largest->victim->evicted = true;
    all->leaving++;
    all->counts.evicted++;
}

static struct connection *add(struct connections *all, int socket) {
    if (all->counts.open - all->leaving >= all->most - all->most / SPARE_SHARE)
        evict(all);
    struct connection *connection = malloc(sizeof *connection);
    if (!connection)
        return NULL;
    *connection = (struct connection){.all = all, .socket = socket};
    TAILQ_INSERT_TAIL(&all->list, connection, link);
    all->counts.open++;
    (void)epoll_ctl(all->epoll, EPOLL_CTL_ADD, socket,
                    &(struct epoll_event){.events = EPOLLRDHUP, .data.fd = socket});
    return connection;
}

static void drop(struct connections *all, struct connection *connection) {
    (void)epoll_ctl(all->epoll, EPOLL_CTL_DEL, connection->socket, NULL);
    TAILQ_REMOVE(&all->list, connection, link);
    all->counts.open--;
    all->leaving -= connection->evicted;
    free(connection);
}

void connections_note(void *connections, struct MHD_Connection *connection, void **state,
                      enum MHD_ConnectionNotificationCode event) {
    if (event == MHD_CONNECTION_NOTIFY_STARTED)
        *state = add(connections,
                     MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd);
    else if (*state)
        drop(connections, *state);
}

void connections_note_request(struct MHD_Connection *connection, struct request *request) {
    struct connection *ours =
        MHD_get_connection_info(connection, MHD_CONNECTION_INFO_SOCKET_CONTEXT)->socket_context;
    if (!ours)
        return;
    ours->request = request;
    TAILQ_REMOVE(&ours->all->list, ours, link);
    TAILQ_INSERT_TAIL(&ours->all->list, ours, link);
}

void connections_cut(struct connections *all, int64_t user, const struct request *spared) {
    struct connection *connection;
    TAILQ_FOREACH(connection, &all->list, link) {
        struct request *request = connection->request;
        if (!request || request == spared || request->user != user)
            continue;
        request->cut = true;
        (void)shutdown(connection->socket, SHUT_RDWR);
    }
}

size_t connections_body_bytes(const struct connections *all, int64_t user) {
    size_t bytes = 0;
    const struct connection *connection;
    TAILQ_FOREACH(connection, &all->list, link) {
        const struct request *request = connection->request;
        if (request && request->user == user && request->body)
            bytes += request->body_size;
    }
    return bytes;
}

double connections_sweep(struct connections *all) {
    double now = clock_seconds();
    if (now >= all->next_sweep) {
        all->next_sweep = now + SWEEP_SECONDS;
        struct epoll_event events[1024];
        /* The client has closed this direction, so nothing is lost; but the call raises a fresh edge. */
        for (int i = epoll_wait(all->epoll, events, COUNT_OF(events), 0); i > 0; i--)
            (void)shutdown(events[i - 1].data.fd, SHUT_RD);
    }
    return all->counts.open ? all->next_sweep : INFINITY;
}

struct connection_counts connections_count(const struct connections *all) {
    return all->counts;
}
