/* Sending a file, with ETag and Range. */
#pragma once
#include "api/request.h"
#include "storage/address.h"

bool download_reply(struct request *request, const struct place *place, struct error *err);
