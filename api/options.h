/* What the settings say to the HTTP server. A list ends with NULL, and an empty one is NULL. */
#pragma once
#include "base/error.h"

#include <stdint.h>

struct endpoint {
    const char *host, *port;
};

struct api_options {
    struct endpoint listen;
    const char *tls_certificate, *tls_key; /* paths; NULL for plain HTTP */
    const char *const *cors_origins;
    int heartbeat_seconds, link_seconds;

    const char *const *allowed_hosts;
    const char *ca_certificates; /* a path; NULL for the system's */
    int64_t fetch_bytes;
    int fetch_seconds;
};

/* Each checks one item of its list. An error continues a sentence that begins with the setting's name. */
bool api_check_origin(const char *origin, struct error *err);
bool api_check_host(const char *host, struct error *err);
