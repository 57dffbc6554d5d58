/* The listening socket. */
#pragma once
#include "base/scope.h"

/* Returns the descriptor, which the caller closes, or -1. `url` is http://HOST:PORT, with the port really
 * taken. */
int listener_open(struct scope *scope, const char *host, const char *port, const char **url,
                  struct error *err);
