/* Folders, symbolic links and zip archives. */
#include "tests/unit/workspace.h"
#include "workers/formats/folder.h"

#include <unistd.h>

static void write_all(struct workspace *w, const char *const *names) {
    for (; *names; names++)
        (void)workspace_write(w, *names, *names, strlen(*names));
}

static void assert_names(const struct folder *folder, const char *const *names) {
    int count = 0;
    for (; names[count]; count++)
        assert_string_equal(count < folder->count ? folder->names[count] : "", names[count]);
    assert_int_equal(folder->count, count);
}

#define NAMES(...) ((const char *[]){__VA_ARGS__, NULL})

static void test_a_listing_is_deep_sorted_and_free_of_clutter(void **state) {
    struct workspace *w = *state;
    write_all(w, NAMES("d/b.tif", "d/sub/a.tif", "d/a.txt", "d/.hidden", "d/Thumbs.db", "d/__MACOSX/b.tif"));
    struct file file = workspace_file(w, "d");
    struct folder folder;
    assert_true(file_is_folder(&file));
    assert_true(folder_list(&w->scope, &file, &folder, &w->err));
    assert_names(&folder, NAMES("a.txt", "b.tif", "sub/a.tif"));
    assert_string_equal(folder.files[2].address, "/files/d/sub/a.tif");
    assert_string_equal(file_read_all(&w->scope, &folder.files[2], 100, NULL, &w->err), "d/sub/a.tif");
    assert_refused(w, file_read_all(&w->scope, &folder.files[2], 10, NULL, &w->err), ERROR_TOO_LARGE,
                   "11 bytes");

    file = folder.files[0];
    assert_false(file_is_folder(&file));
    assert_true(folder_list_beside(&w->scope, &file, &folder, &w->err));
    assert_names(&folder, NAMES("a.txt", "b.tif"));
    assert_refused(w, folder_list(&w->scope, &file, &folder, &w->err), ERROR_INPUT, "neither a folder");
}

static void test_each_raster_is_listed_once(void **state) {
    struct workspace *w = *state;
    write_all(w, NAMES("d/a.hdr", "d/a.img", "d/a1.tif", "d/b.TIF", "d/b.hdr", "d/b.tif.aux.xml", "d/c",
                       "d/c.HDR", "d/e.tif", "d/e.tif.hdr", "d/f.npy", "d/README.txt"));
    struct file file = workspace_file(w, "d");
    struct folder folder;
    assert_true(folder_list_rasters(&w->scope, &file, &folder, &w->err));
    assert_names(&folder, NAMES("a.hdr", "a1.tif", "b.TIF", "c.HDR", "e.tif", "f.npy"));
    assert_string_equal(folder.files[3].address, "/files/d/c.HDR");
}

static void test_links_are_followed_only_inside_the_served_folder(void **state) {
    struct workspace *w = *state;
    write_all(w, NAMES("served/all/a.tif", "served/train/b.tif", "served-not/secret"));
    struct file file = workspace_file(w, "served/train"), found;
    file.address = "/data/lab/train";
    struct folder folder;
    assert_int_equal(symlink("../all/a.tif", workspace_file(w, "served/train/a.tif").path), 0);
    assert_true(folder_list(&w->scope, &file, &folder, &w->err));
    assert_names(&folder, NAMES("a.tif", "b.tif"));

    struct file member = folder.files[1];
    const char *link = workspace_file(w, "served/train/c.tif").path;
    assert_int_equal(symlink("../../served-not/secret", link), 0);
    assert_refused(w, folder_list(&w->scope, &file, &folder, &w->err), ERROR_FILE,
                   "/data/lab/train/c.tif is a symbolic link");
    assert_true(file_beside(&w->scope, &member, "a.tif", &found));
    assert_false(file_beside(&w->scope, &member, "c.tif", &found));
    assert_true(folder_list_beside(&w->scope, &member, &folder, &w->err));
    assert_names(&folder, NAMES("a.tif", "b.tif"));

    assert_int_equal(unlink(link), 0);
    assert_int_equal(symlink(".", link), 0);
    assert_refused(w, folder_list(&w->scope, &file, &folder, &w->err), ERROR_TOO_LARGE, "levels of folders");
    assert_int_equal(unlink(link), 0); /* the clean-up would follow it */
}

static void test_a_zip_is_unpacked_until_the_scope_closes(void **state) {
    struct workspace *w = *state;
    const char *paths[] = {workspace_write(w, "1", "one", 3).path, workspace_write(w, "2", "", 0).path};
    struct file zip = workspace_file(w, "odd}{.zip");
    assert_true(folder_write_zip(zip.path, paths, NAMES("tiles/\u00e9t\u00e9.tif", "empty"), 2, &w->err));
    struct scope scope = {0};
    struct folder folder;
    assert_true(folder_list(&scope, &zip, &folder, &w->err));
    assert_names(&folder, NAMES("empty", "tiles/\u00e9t\u00e9.tif"));
    assert_string_equal(file_read_all(&scope, &folder.files[1], 100, NULL, &w->err), "one");
    const char *unpacked = scope_printf(&w->scope, &w->err, "%s", folder.files[1].path);
    assert_int_equal(access(unpacked, F_OK), 0);
    scope_close(&scope);
    assert_int_equal(access(unpacked, F_OK), -1);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        WORKSPACE_TEST(test_a_listing_is_deep_sorted_and_free_of_clutter),
        WORKSPACE_TEST(test_each_raster_is_listed_once),
        WORKSPACE_TEST(test_links_are_followed_only_inside_the_served_folder),
        WORKSPACE_TEST(test_a_zip_is_unpacked_until_the_scope_closes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
