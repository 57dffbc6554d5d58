/* The settings: defaults, then the file that --config names, then the command line. A new setting is a field
 * here and a row in setting_table.c. */
#pragma once
#include "api/options.h"
#include "storage/storage.h"

#include <stdio.h>

enum command {
    COMMAND_SERVE,
    COMMAND_CHECK,
    COMMAND_BACKUP,
    COMMAND_HELP,
    COMMAND_VERSION,
    COMMAND_PRINT_CONFIG,
    COMMAND_PRINT_REFERENCE,
};

/* What is left unset is NULL, and a limit of "none" is 0. A list ends with NULL, and an empty one is NULL. */
struct settings {
    enum command command;
    const char *config, *backup;
    const char *worker; /* the worker program, which lies beside the daemon */

    const char *state, *store;
    struct api_options api;
    const char *gpus; /* "all", "none", or a list as CUDA_VISIBLE_DEVICES takes it */
    int slots, threads;
    int64_t memory_bytes;
    int idle_seconds, outage_seconds, timeout_seconds, drain_seconds, expiry_seconds;

    int quota_running, quota_queued;
    int64_t quota_disk_bytes;

    struct data_folder *data;
    int data_count;

    const char *cluster_launcher, *cluster_hostfile;
    const char *const *cluster_devices, *const *cluster_threads;
    int cluster_ranks, cluster_start_seconds;
    bool cluster_node;
};

bool settings_read(struct scope *scope, int count, char **arguments, struct settings *settings,
                   struct error *err);

/* Carries out a command that only prints, such as --help. False for any other. */
bool settings_print(enum command command, FILE *out);
