/* Sorts what mpirun or srun prints into the ranks' messages, and other lines for the server's log. */
#pragma once
#include "base/json.h"

struct hearing {
    void (*heard)(void *context, const json_t *message);
    void *context;
    /* Both are free of paths, and empty until there is such a line. */
    char death[300];  /* the first line that tells how a rank ended */
    char remark[300]; /* the first line with words in it */
};

/* One of the streams, and its unfinished line. */
struct lines {
    int descriptor; /* -1 once it has ended */
    char *text;
    size_t size;
};

/* Reads what has arrived, without waiting. Returns whether there was anything. */
bool hearing_read(struct hearing *hearing, struct lines *lines);
