/* A job's status document. */
#pragma once
#include "api/request.h"
#include "base/json_write.h"

void status_write(struct json_writer *out, const struct request *request, const struct job_record *job);

/* The same as a text of its own, which the scope owns. */
char *status_text(struct scope *scope, const struct request *request, const struct job_record *job,
                  struct error *err);

/* Replies with that of the request's job. */
bool status_reply(struct request *request, unsigned status, struct error *err);
