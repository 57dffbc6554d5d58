/* What the worker program offers: its devices and its processes, in the form that base/message.h gives for
 * --describe. The form is checked once, here, and trusted from then on. */
#pragma once
#include "daemon/settings.h"

/* First confines the calling thread, and so its children, to as many cores as the settings allow.
 * The caller owns the result. It has "cuda_problem" exactly when it lists no GPU. */
json_t *catalog_load(const struct settings *settings, struct error *err);

/* --check: prints how each device fares with a real kernel. Fails unless all of them work. */
bool catalog_check_devices(const struct settings *settings, const json_t *catalog, struct error *err);
