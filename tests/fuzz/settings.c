/* The administrator's files. The input is read both as the settings file and as a cluster's host file. */
#include "daemon/hostfile.h"
#include "daemon/setting.h"
#include "tests/fuzz/fuzz.h"

static void check_ranges(const struct settings *settings) {
    for (const struct setting *row = setting_table; row < setting_table + setting_count; row++) {
        const void *field = (const char *)settings + row->offset;
        if (!row->preset || strcmp(row->section, SECTION_DATA) == 0)
            continue;
        if (row->type == SETTING_NUMBER || row->type == SETTING_SECONDS)
            REQUIRE(*(const int *)field >= row->least && (!row->most || *(const int *)field <= row->most));
        if (row->type == SETTING_BYTES)
            REQUIRE(*(const int64_t *)field >= row->least);
    }
    for (int i = 0; i < settings->data_count; i++)
        REQUIRE(settings->data[i].path[0] == '/' && !strchr(settings->data[i].name, '/'));
}

void fuzz_one(struct scope *scope, const uint8_t *data, size_t size) {
    const char *path = fuzz_file(scope, "swathd.conf", data, size).path;
    char *arguments[] = {"swathd", "--state", "state", "--config", (char *)path, NULL};
    struct settings settings;
    struct error err;
    if (settings_read(scope, 5, arguments, &settings, &err))
        check_ranges(&settings);
    else
        REQUIRE(err.kind == ERROR_INPUT && *err.detail);
    /* A host's name goes on mpirun's command line. */
    for (const struct host *host = hostfile_read(scope, path, &err); host; host = host->next)
        REQUIRE(host->slots > 0 && *host->name && *host->name != '-' && !strpbrk(host->name, " ,:;$'\"\\\n"));
}
