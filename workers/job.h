/* A running job, as its process sees it. Every function here is safe from any of the job's threads,
 * except that one thread at a time may change the report. */
#pragma once
#include "workers/methods/pace.h"

#include <jansson.h>

struct job;

enum media { MEDIA_GEOTIFF, MEDIA_PNG, MEDIA_SAFETENSORS, MEDIA_ZIP, MEDIA_CSV };
enum phase { PHASE_READ, PHASE_COMPUTE, PHASE_WRITE };

struct task *job_task(struct job *job);

/* The ranks that all run this process, or NULL. The first one's report, warnings and files are the job's. */
const struct team *job_team(const struct job *job);

/* Weighs the ranks again, for a process whose inputs show that its workload is not the declared one. */
bool job_rebalance(struct job *job, enum workload workload, struct error *err);

/* Whether the input has a value, from the request or from a default. */
bool job_has_input(const struct job *job, const char *name);

/* False when the request lists its outputs and leaves this one out, so that the work can be skipped. */
bool job_wants_output(const struct job *job, const char *name);

/* Where to write a declared output. The file is synced and delivered if the run succeeds and the request
 * wants it. An output whose path is never asked for is absent from the results. */
const char *job_output_path(struct job *job, const char *name, enum media media, struct error *err);

/* The outputs' folder. Other files in it go when the job ends. Ranks share it. */
const char *job_scratch(const struct job *job);

/* The process adds its figures; `inputs`, `version`, `device`, `warnings` and `timings` are added for it. */
json_t *job_report(struct job *job);

/* A sentence for the report's `warnings`, and for the log. */
void job_warn(struct job *job, const char *format, ...) __attribute__((format(printf, 2, 3)));
void job_log(struct job *job, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* Adds to one of the report's timings. */
void job_time(struct job *job, enum phase phase, double seconds);

/* Gives one timing all the time so far that none has. */
void job_time_rest(struct job *job, enum phase phase);
