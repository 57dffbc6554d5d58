/* HTTPS, from the certificate and the key that the settings name. */
#pragma once
#include "api/options.h"
#include "base/scope.h"

#include <microhttpd.h>

/* For MHD_OPTION_ARRAY; empty for plain HTTP. */
const struct MHD_OptionItem *tls_options(struct scope *scope, const struct api_options *options,
                                         struct error *err);
