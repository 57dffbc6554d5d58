/* A temporary folder for each test of the formats, which stands for a user's /files. */
#pragma once
#include "base/scope.h"
#include "tests/unit/unit.h"
#include "workers/formats/file.h"
#include "workers/formats/formats.h"

#include <cpl_vsi.h>
#include <stdlib.h>
#include <string.h>

struct workspace {
    char root[32];
    struct scope scope;
    struct error err;
};

static inline int workspace_open(void **state) {
    static struct workspace workspace;
    workspace = (struct workspace){.root = "/tmp/swathd-unit-XXXXXX"};
    *state = &workspace;
    formats_start();
    return mkdtemp(workspace.root) == NULL;
}

static inline int workspace_close(void **state) {
    struct workspace *workspace = *state;
    scope_close(&workspace->scope);
    return VSIRmdirRecursive(workspace->root);
}

#define WORKSPACE_TEST(test) cmocka_unit_test_setup_teardown(test, workspace_open, workspace_close)

static inline struct file workspace_file(struct workspace *workspace, const char *name) {
    return (struct file){.field = "input",
                         .address = scope_printf(&workspace->scope, &workspace->err, "/files/%s", name),
                         .path =
                             scope_printf(&workspace->scope, &workspace->err, "%s/%s", workspace->root, name),
                         .scratch = workspace->root};
}

/* Makes the folders on the way, too. */
static inline struct file workspace_write(struct workspace *workspace, const char *name, const void *bytes,
                                          size_t size) {
    struct file file = workspace_file(workspace, name);
    int parent = (int)(strrchr(file.path, '/') - file.path);
    assert_int_equal(
        VSIMkdirRecursive(scope_printf(&workspace->scope, &workspace->err, "%.*s", parent, file.path), 0700),
        0);
    FILE *stream = fopen(file.path, "wbe");
    assert_non_null(stream);
    assert_int_equal(fwrite(bytes, 1, size, stream), size);
    assert_int_equal(fclose(stream), 0);
    return file;
}

static inline void assert_refused(const struct workspace *workspace, bool succeeded, enum error_kind kind,
                                  const char *words) {
    assert_false(succeeded);
    if (!strstr(workspace->err.detail, words) || strstr(workspace->err.detail, workspace->root))
        fail_msg("\"%s\" lacks \"%s\", or shows a path", workspace->err.detail, words);
    assert_int_equal(workspace->err.kind, kind);
    assert_string_equal(workspace->err.field, "input");
}
