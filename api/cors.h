/* Cross-origin requests, from the origins that the settings name. */
#pragma once
#include "api/request.h"

/* Adds the headers that let the request's origin read the reply, if that origin is named. */
bool cors_add_headers(struct request *request, struct error *err);

/* A browser's question before the real request. It carries no token. */
bool cors_is_preflight(const struct request *request, const char *method);
handler cors_answer_preflight;
