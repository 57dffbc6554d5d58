/* Starting the worker program. Only the loop's thread may: a child is killed when the thread that started it
 * ends. */
#pragma once
#include "daemon/settings.h"

#include <sys/types.h>

struct command_line {
    const char **arguments; /* NULL-ended */
    int count;
    const char *gpus; /* for CUDA_VISIBLE_DEVICES; NULL leaves that as it is */
};

/* How many jobs run at once on a device of that kind. */
int spawn_slots(const struct settings *settings, const char *kind);

/* The command that serves `device`, an entry of the catalog, reading the data folders and writing `scratch`.
 * It has room for SPAWN_SPARE_ARGUMENTS more. */
enum { SPAWN_SPARE_ARGUMENTS = 4 };
bool spawn_command(struct scope *scope, const struct settings *settings, const struct storage *storage,
                   int64_t owner, const json_t *device, const char *scratch, struct command_line *command,
                   struct error *err);

/* The child gets one end of a socket pair as descriptor `number`; the other comes back in `channel`. */
bool spawn_start(const struct command_line *command, int number, pid_t *child, int *channel,
                 struct error *err);

/* Runs the command to its end, and returns the JSON object that it printed. */
json_t *spawn_ask(const struct command_line *command, struct error *err);

/* How a child ended, in words, from its wait status. */
struct ending {
    char text[80];
    bool was_killed; /* by SIGKILL */
};
struct ending spawn_ending(int status);
