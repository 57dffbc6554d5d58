/* Requests from the daemon to other hosts. Every address, a redirect's included, must be on a host that the
 * settings allow. */
#pragma once
#include "api/options.h"

#include <stdatomic.h>
#include <stddef.h>

/* Before any other thread makes a request. */
bool outbound_open(const struct api_options *options, struct error *err);

bool outbound_is_url(const char *text);

/* The error blames `field`. Errors quote only an address's host, since the rest may hold a secret. */
bool outbound_check(const struct api_options *options, const char *url, const char *field, struct error *err);

struct outbound {
    const struct api_options *options;
    const char *url;
    int seconds; /* for all of it; 0 for no limit */

    const char *body;          /* makes it a POST */
    const char *const *fields; /* header lines, ending with NULL; may be NULL */

    /* Takes each part of a successful reply's body, whose announced size is -1 if unknown. May be NULL. */
    bool (*take)(void *context, const char *data, size_t size, int64_t announced, struct error *err);
    void *context;

    atomic_bool cancelled; /* heeded within about a second */
    bool may_recover;      /* after a failure: whether another try could succeed */
};

/* Blocks until the reply has ended, so it runs off the loop. Any status but 2xx is a failure. */
bool outbound_perform(struct outbound *outbound, struct error *err);
