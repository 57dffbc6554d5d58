#include "daemon/kernel_figures.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Adds up the numbers that follow the names, each at the start of a line. */
static int64_t sum_figures(const char *path, const char *const *names) {
    int64_t sum = 0;
    FILE *file = fopen(path, "re");
    if (!file)
        return 0;
    for (char line[256]; fgets(line, sizeof line, file);)
        for (const char *const *name = names; *name; name++)
            if (strncmp(line, *name, strlen(*name)) == 0)
                sum += strtoll(line + strlen(*name), NULL, 10);
    (void)fclose(file);
    return sum;
}

int64_t kernel_private_bytes(pid_t process) {
    char path[40];
    (void)snprintf(path, sizeof path, "/proc/%d/status", (int)process);
    return 1024 * sum_figures(path, (const char *const[]){"RssAnon:", "RssShmem:", NULL});
}

int64_t kernel_memory_kills(void) {
    return sum_figures("/proc/vmstat", (const char *const[]){"oom_kill ", NULL});
}
