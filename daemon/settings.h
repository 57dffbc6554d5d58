/* The command line. */
#pragma once
#include "storage/storage.h"

enum command { COMMAND_SERVE, COMMAND_CHECK, COMMAND_HELP, COMMAND_VERSION };

struct settings {
    enum command command;
    const char *state;
    const char *store; /* NULL for the default */
    const char *host, *port;
    const char *gpus; /* "all", "none", or a list as CUDA_VISIBLE_DEVICES takes it */
    struct data_folder *data;
    int data_count;
    int slots;
    int idle_seconds;
    const char *worker; /* the worker program, which lies beside the daemon */
};

extern const char settings_help[];

bool settings_read(struct scope *scope, int count, char **arguments, struct settings *settings,
                   struct error *err);
