/* What a raster's bands are, so that a model is never applied to others. It is JSON, as a model stores it:
 * {"bands", "wavelengths": [nanometres or null], "quantity", "reduced_by"}. */
#pragma once
#include "workers/formats/raster.h"

#include <jansson.h>

/* It belongs to the scope. */
json_t *signature_of(struct scope *scope, const struct raster *raster, struct error *err);

/* Fills in what the signature leaves unstated and the raster states. */
void signature_complete(json_t *signature, const struct raster *raster);

/* Refuses a raster that differs in band count, or in anything that both state. `whose` names the signature's
 * source in the message, such as "the model's training image". */
bool signature_check(const json_t *signature, const char *whose, const struct raster *raster,
                     struct error *err);
