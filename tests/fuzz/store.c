#include "tests/fuzz/store.h"

#include "base/common.h"
#include "base/loop.h"
#include "storage/disk.h"
#include "tests/fuzz/fuzz.h"

#include <unistd.h>

#define FILES "state/store/users/1/files"

static void fill(void) {
    static const char *const files[][3] = {
        {FILES, "a.tif", STORE_OPEN},       {FILES "/sub", "b.tif", STORE_OPEN},
        {"lab", "c.tif", STORE_OPEN},       {"lab2", "d.tif", STORE_SECRET},
        {FILES "2", "e.tif", STORE_SECRET}, {"state/store/users/2/files", "a.tif", STORE_SECRET}};
    static const char *const links[][2] = {
        {"lab/in", "c.tif"},  {"lab/here", "."},           {"lab/out", "../lab2"},
        {"lab/loop", "loop"}, {FILES "/out", "../files2"}, {FILES "/other", "../../2/files/a.tif"}};
    for (int i = 0; i < COUNT_OF(files); i++)
        REQUIRE(disk_make_folders(files[i][0]) && disk_write_line(files[i][0], files[i][1], files[i][2]));
    for (int i = 0; i < COUNT_OF(links); i++)
        REQUIRE(symlink(links[i][1], links[i][0]) == 0);
}

int fuzz_loop(void) {
    static int posted = -1;
    struct error err;
    return posted < 0 ? posted = loop_open(&err) : posted;
}

struct storage *fuzz_store(void) {
    static struct scope lasting;
    static struct data_folder data = {.name = "lab"};
    static struct storage *storage;
    if (storage)
        return storage;
    struct error err;
    REQUIRE(chdir(fuzz_folder()) == 0 && fuzz_loop() >= 0);
    data.path = scope_printf(&lasting, &err, "%s/lab", fuzz_folder());
    storage = storage_open(&lasting, "state", NULL, &data, 1, &err);
    REQUIRE(storage);
    fill();
    return storage;
}
