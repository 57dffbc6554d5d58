/* The daemon's state belongs to one thread, the loop, and so needs no locks. Whatever waits for a disk or a
 * worker runs on another thread and posts its result back here. The caller provides the memory for a call or
 * a chore and keeps it until it has run, so posting cannot fail. */
#pragma once
#include "base/error.h"

#include <pthread.h>

struct call {
    void (*function)(void *context);
    void *context;
    struct call *next;
};

/* Returns a descriptor that is readable while calls are posted, or -1. */
int loop_open(struct error *err);

/* From any thread. Calls run in the order in which they were posted. */
void loop_post(struct call *call);
void loop_run_posted(void);

struct chore {
    void (*work)(void *context);
    struct call call;
    struct chore *next;
};

/* Runs `work` on a thread of its own, so that a long sync delays nobody else, and then `done` on the loop. */
void loop_offload(struct chore *chore, void (*work)(void *), void (*done)(void *), void *context);
