/* Keeps connections free for new clients, whatever the present ones do.
 *
 * Near the limit, each new connection closes one of whoever holds the most. Connections with no known user's
 * request in progress count as one holder, so that silent and dribbling clients go first.
 *
 * libmicrohttpd's edge-triggered polling misses a hang-up that arrives together with the last data, and then
 * keeps the connection, and any half-written upload, until its time-out. A sweep makes it look again. */
#pragma once
#include "api/request.h"

/* `most` is libmicrohttpd's limit. */
struct connections *connections_open(struct scope *scope, int most, struct error *err);

/* For MHD_OPTION_NOTIFY_CONNECTION. */
void connections_note(void *connections, struct MHD_Connection *connection, void **state,
                      enum MHD_ConnectionNotificationCode event);

/* Says which request is in progress on the connection: NULL for none. */
void connections_note_request(struct MHD_Connection *connection, struct request *request);

/* Breaks off all that user's requests in progress, but for one: streams, transfers and waits alike. */
void connections_cut(struct connections *all, int64_t user, const struct request *spared);

/* The memory that the bodies of that user's requests in progress take, uploads aside. */
size_t connections_body_bytes(const struct connections *all, int64_t user);

/* Returns when to call again, by clock_seconds. */
double connections_sweep(struct connections *all);

struct connection_counts {
    int open;
    int64_t evicted;
} connections_count(const struct connections *all);
