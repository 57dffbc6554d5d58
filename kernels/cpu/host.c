/* How much of the machine this process may use. */
#include "kernels/cpu/cpu.h"

#include <limits.h>
#include <math.h>
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* What follows `prefix` on the first line of the file that begins with it, or "". */
static void line_after(const char *path, const char *prefix, char *rest, size_t size) {
    char line[PATH_MAX];
    FILE *file = fopen(path, "re");
    rest[0] = '\0';
    while (file && !rest[0] && fgets(line, sizeof line, file))
        if (strncmp(line, prefix, strlen(prefix)) == 0) {
            const char *value = line + strlen(prefix);
            (void)snprintf(rest, size, "%.*s", (int)strcspn(value, "\n"), value);
        }
    if (file)
        (void)fclose(file);
}

/* A control group's limit, divided by its period where one follows it. Infinite for "max", -1 or no file. */
static double group_limit(const char *group, const char *name) {
    char path[2 * PATH_MAX];
    char text[64];
    (void)snprintf(path, sizeof path, "/sys/fs/cgroup%s/%s", group, name);
    line_after(path, "", text, sizeof text);
    char *end = NULL;
    double limit = strtod(text, &end);
    double period = strtod(end, NULL);
    return limit > 0 ? limit / GREATER(period, 1) : INFINITY;
}

/* The tightest limit from this process's group up to the root. */
static double hierarchy_limit(const char *name) {
    char group[PATH_MAX];
    line_after("/proc/self/cgroup", "0::", group, sizeof group);
    double limit = group_limit(group, name);
    for (char *slash = strrchr(group, '/'); slash; slash = strrchr(group, '/')) {
        *slash = '\0';
        limit = fmin(limit, group_limit(group, name));
    }
    return limit;
}

void cpu_describe(struct device_info *info) {
    /* The second term of each is for containers on the first version of control groups. */
    double cores = fmin(hierarchy_limit("cpu.max"),
                        group_limit("/cpu", "cpu.cfs_quota_us") / group_limit("/cpu", "cpu.cfs_period_us"));
    double memory = fmin(hierarchy_limit("memory.max"), group_limit("/memory", "memory.limit_in_bytes"));
    *info = (struct device_info){
        .id = "cpu",
        .memory = (int64_t)fmin(memory, (double)sysconf(_SC_PHYS_PAGES) * (double)sysconf(_SC_PAGESIZE)),
        .processors = (int)fmax(1, fmin(ceil(cores), omp_get_num_procs())),
    };
    line_after("/proc/cpuinfo", "model name\t: ", info->name, sizeof info->name);
    if (!info->name[0])
        (void)snprintf(info->name, sizeof info->name, "CPU");
}
