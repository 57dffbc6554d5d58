/* The daemon without its sockets: the real validation, queue and scheduler, for the length of one input. Its
 * workers are only structs, and say what the target makes them say. */
#pragma once
#include "api/request.h"
#include "daemon/worker.h"

/* The process "all" has these inputs, and the outputs "image" and "report":
 *
 *     image   a file; required         others  a list of files
 *     count   an integer, 1 to 64      gains   a list of numbers, -1 to 1
 *     smooth  a boolean                mode    "a" or "b"
 *     bands   a list of names */
struct service {
    const struct storage *storage;
    struct scheduler *scheduler;
    struct worker *cpu, *gpu; /* NULL once it has ended */
    json_t *orders;           /* each "run" message that was sent */
    struct job_record job;    /* the one that was submitted */
    json_t *numbers;          /* of every job made */
};

/* Both workers are still starting. When the scope closes, every job is dismissed. */
struct service *service_open(struct scope *scope);

/* Sends a body to the process "all". */
bool service_submit(struct scope *scope, const void *body, size_t size, struct error *err);

/* The daemon hears the message from the worker, and does all that follows from it. */
void service_hear(struct worker *worker, json_t *message);

/* Ends the workers, and waits until each job's state is committed. */
void service_stop(void);
