/* libmicrohttpd's edge-triggered polling misses a hang-up that arrives together with the last data, and then
 * keeps the connection, and any half-written upload, until its time-out. This makes it look again. */
#pragma once
#include "base/scope.h"

#include <microhttpd.h>

struct hangups *hangups_open(struct scope *scope, struct error *err);

/* For MHD_OPTION_NOTIFY_CONNECTION. */
void hangups_watch(void *hangups, struct MHD_Connection *connection, void **unused,
                   enum MHD_ConnectionNotificationCode event);

/* Returns when to call again, by clock_seconds. */
double hangups_sweep(struct hangups *hangups);
