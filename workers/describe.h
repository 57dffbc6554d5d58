/* What a worker offers, as base/message.h lays it out. */
#pragma once
#include "base/json.h"

json_t *describe_worker(bool with_cuda, struct error *err);
