/* The listening socket. */
#pragma once
#include "api/options.h"
#include "base/scope.h"

/* Returns the descriptor, which the caller closes, or -1. `url` is http://HOST:PORT, with the port really
 * taken. */
int listener_open(struct scope *scope, const struct api_options *options, const char **url,
                  struct error *err);
