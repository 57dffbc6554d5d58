/* Zip and tar archives. A tar, which may be read in place, must hold what its tar.gz unpacks to. */
#include "tests/fuzz/fuzz.h"
#include "workers/formats/folder.h"
#include "workers/formats/formats.h"

#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

enum { BLOCK = 512, CHECKSUM_AT = 148, MAGIC_AT = 257, COMPARED_BYTES = 4096 };

/* Otherwise hardly any changed header would be read. Returns whether the first block is one. */
static bool mend_checksums(char *tar, size_t size) {
    for (char *block = tar; block + BLOCK <= tar + size; block += BLOCK) {
        if (memcmp(block + MAGIC_AT, "ustar", 5) != 0)
            continue;
        unsigned sum = 0;
        memset(block + CHECKSUM_AT, ' ', 8);
        for (int i = 0; i < BLOCK; i++)
            sum += (uint8_t)block[i];
        (void)snprintf(block + CHECKSUM_AT, 8, "%06o", sum);
    }
    return size >= BLOCK && memcmp(tar + MAGIC_AT, "ustar", 5) == 0 && *tar != 'P' && *tar != 0x1f;
}

static bool list(struct scope *scope, const struct file *file, struct folder *folder) {
    struct error err;
    bool listed = folder_list(scope, file, folder, &err);
    if (!listed)
        fuzz_check_refusal(&err, "input");
    for (int i = 0; listed && i < folder->count; i++)
        REQUIRE(*folder->names[i] != '.' && !strstr(folder->names[i], "/."));
    return listed;
}

static void check_same(const struct folder *a, const struct folder *b) {
    REQUIRE(a->count == b->count);
    for (int i = 0; i < a->count; i++) {
        char ours[COMPARED_BYTES], theirs[COMPARED_BYTES];
        size_t size = file_read_start(&a->files[i], ours, sizeof ours);
        REQUIRE(strcmp(a->names[i], b->names[i]) == 0);
        REQUIRE(file_read_start(&b->files[i], theirs, sizeof theirs) == size &&
                memcmp(ours, theirs, size) == 0);
    }
}

void fuzz_one(struct scope *scope, const uint8_t *data, size_t size) {
    formats_start();
    struct error err;
    char *bytes = fuzz_text(scope, data, size);
    bool is_tar = mend_checksums(bytes, size);
    struct file file = fuzz_file(scope, "plain", bytes, size), packed = fuzz_file(scope, "packed", "", 0);
    file.scratch = packed.scratch = scope_printf(scope, &err, "%s/scratch", fuzz_folder());
    REQUIRE(mkdir(file.scratch, 0700) == 0);
    {
        SCOPED struct scope job = {0};
        struct folder plain, unpacked;
        if (list(&job, &file, &plain) && is_tar) {
            gzFile gzip = gzopen(packed.path, "wb0");
            REQUIRE(gzip && gzwrite(gzip, bytes, (unsigned)size) == (int)size && gzclose(gzip) == Z_OK);
            REQUIRE(list(&job, &packed, &unpacked));
            check_same(&plain, &unpacked);
        }
    }
    /* The next input is a new file, as an upload would be; and nothing unpacked is left. */
    REQUIRE(unlink(file.path) == 0 && rmdir(file.scratch) == 0);
}
