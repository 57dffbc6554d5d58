/* The files of clients/console, which the build puts into the program. */
#pragma once
#include <stddef.h>

struct console_file {
    const char *name, *media;
    const char *tag; /* for ETag, with its quotes */
    size_t size;
    const unsigned char *content;
};

/* Ended by one with no name. */
extern const struct console_file console_files[];
