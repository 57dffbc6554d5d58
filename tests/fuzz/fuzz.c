#include "tests/fuzz/fuzz.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/uio.h>
#include <unistd.h>

void fuzz_fail(const char *file, int line, const char *condition) {
    (void)fprintf(stderr, "%s:%d: this does not hold: %s\n", file, line, condition);
    abort();
}

const char *fuzz_folder(void) {
    static char folder[PATH_MAX];
    if (!*folder) {
        char pattern[PATH_MAX];
        const char *parent = getenv("TMPDIR");
        (void)snprintf(pattern, sizeof pattern, "%s/swathd-fuzz-XXXXXX", parent ? parent : "/tmp");
        REQUIRE(mkdtemp(pattern) && realpath(pattern, folder));
    }
    return folder;
}

struct file fuzz_file_after(struct scope *scope, const char *name, const void *start, size_t start_size,
                            const void *data, size_t size) {
    struct error err;
    struct file file = {.field = "input",
                        .address = scope_printf(scope, &err, "/files/%s", name),
                        .path = scope_printf(scope, &err, "%s/%s", fuzz_folder(), name),
                        .scratch = fuzz_folder()};
    int descriptor = open(file.path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    struct iovec parts[] = {{(void *)start, start_size}, {(void *)data, size}};
    ssize_t length = (ssize_t)(start_size + size);
    REQUIRE(descriptor >= 0 && writev(descriptor, parts, 2) == length);
    REQUIRE(ftruncate(descriptor, length) == 0 && close(descriptor) == 0);
    return file;
}

struct file fuzz_file(struct scope *scope, const char *name, const void *data, size_t size) {
    return fuzz_file_after(scope, name, "", 0, data, size);
}

char *fuzz_text(struct scope *scope, const void *data, size_t size) {
    struct error err;
    char *text = SCOPE_NEW(scope, char, size + 1, &err);
    REQUIRE(text);
    return memcpy(text, data, size);
}

void fuzz_check_refusal(const struct error *err, const char *field) {
    int status = error_kind_status(err->kind);
    bool fair = status >= 400 && status < 500 && *err->detail && !strstr(err->detail, fuzz_folder()) &&
                (!field || strcmp(err->field, field) == 0);
    if (!fair)
        (void)fprintf(stderr, "status %d, field \"%s\": %s\n", status, err->field, err->detail);
    REQUIRE(fair);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    SCOPED struct scope scope = {0};
    /* libFuzzer learns the folder's name from comparisons, and a message may rightly quote its input. */
    const char *random = strrchr(fuzz_folder(), '-') + 1;
    if (!memmem(data, size, random, strlen(random)))
        fuzz_one(&scope, data, size);
    return 0;
}
