/* Label rasters, their fit to an image, and the colours of classes. */
#include "tests/unit/workspace.h"
#include "workers/formats/geotiff.h"

#include <math.h>

#define UTM(easting, zone) "map info = {UTM, 1, 1, " #easting ", 5000000, 30, 30, " #zone ", North, WGS-84}\n"

static const float plain[12] = {0, 1, 2, 2, 1, 0};

/* Three columns and two rows of float32, unless `more` gives other sizes. */
static struct file write_envi(struct workspace *w, const char *name, const float *values, size_t count,
                              const char *more) {
    char *header = scope_printf(&w->scope, &w->err, "ENVI\ndata type = 4\ninterleave = bsq\n%s%s",
                                strstr(more, "samples") ? "" : "samples = 3\nlines = 2\nbands = 1\n", more);
    (void)workspace_write(w, scope_printf(&w->scope, &w->err, "%s.hdr", name), header, strlen(header));
    return workspace_write(w, name, values, count * sizeof *values);
}

static const struct raster *open_image(struct workspace *w) {
    struct file file = write_envi(w, "image", plain, 6, UTM(400000, 33));
    const struct raster *image = raster_open(&w->scope, &file, &w->err);
    assert_non_null(image);
    return image;
}

static bool read_envi(struct workspace *w, const float *values, size_t count, const char *more,
                      struct labels *labels) {
    struct file file = write_envi(w, "labels", values, count, more);
    return labels_read(&w->scope, &file, open_image(w), &(struct label_options){0}, labels, &w->err);
}

static void test_floats_with_gaps_names_and_nodata(void **state) {
    struct labels labels;
    assert_true(read_envi(*state, (float[]){65535, NAN, 2, -9999, 300, 0}, 6,
                          "data ignore value = -9999\nclass names = {None, Corn,\n Winter wheat}\n",
                          &labels));
    assert_memory_equal(labels.numbers, ((uint16_t[]){65535, 0, 2, 0, 300, 0}), 12);
    assert_int_equal(labels.legend.count, 3);
    assert_memory_equal(labels.legend.numbers, ((uint16_t[]){2, 300, 65535}), 6);
    assert_string_equal(labels.legend.names[0], "Winter wheat");
    assert_null(labels.legend.names[1]);
    assert_true(read_envi(*state, plain, 6, "", &labels));
    assert_null(labels.legend.names);
}

static void test_other_values_are_refused_with_their_place(void **state) {
    struct workspace *w = *state;
    struct labels labels;
    assert_refused(w, read_envi(w, (float[6]){[5] = 1.5F}, 6, "", &labels), ERROR_INPUT,
                   "1.5 at row 1, column 2");
    assert_refused(w, read_envi(w, (float[6]){-1}, 6, "", &labels), ERROR_INPUT, "holds -1");
    assert_refused(w, read_envi(w, (float[6]){65536}, 6, "", &labels), ERROR_INPUT, "holds 65536");
}

static void test_labels_must_fit_the_image(void **state) {
    struct workspace *w = *state;
    struct labels labels;
    assert_refused(w, read_envi(w, plain, 6, "samples = 2\nlines = 3\nbands = 1\n", &labels), ERROR_INPUT,
                   "2 x 3 pixels (width x height), but the image /files/image is 3 x 2");
    assert_refused(w, read_envi(w, plain, 12, "samples = 3\nlines = 2\nbands = 2\n", &labels), ERROR_INPUT,
                   "2 bands");
    assert_true(read_envi(w, plain, 6, UTM(400030, 33), &labels));
    assert_memory_equal(labels.numbers, ((uint16_t[]){0, 0, 1, 0, 2, 1}), 12);
    assert_refused(w, read_envi(w, plain, 6, UTM(400000, 32), &labels), ERROR_INPUT,
                   "EPSG:32632) lies outside");
    assert_true(read_envi(w, plain, 6, UTM(400000.01, 33), &labels));
}

static void test_a_class_map_reads_back_as_labels(void **state) {
    struct workspace *w = *state;
    const struct raster *image = open_image(w);
    static const uint16_t numbers[6] = {7, 0, 700, 700, 7, 7};
    struct legend legend = {2, (uint16_t[]){7, 700}, (const char *[]){"Oats = <oats>", "For\u00eat"}};
    struct geotiff_layout layout = {3,
                                    2,
                                    1,
                                    SAMPLE_U16,
                                    &(struct band_info){"class", NAN, false},
                                    image->georeference,
                                    .quantity = "class",
                                    .reduced_by = "abc",
                                    .compress = true,
                                    .legend = &legend};
    struct file file = workspace_file(w, "map.tif");
    struct geotiff *geotiff = geotiff_create(&w->scope, file.path, &layout, &w->err);
    assert_true(
        geotiff &&
        geotiff_write(geotiff, 0, 0,
                      &(struct strip){(void *)numbers, SAMPLE_U16, INTERLEAVE_BSQ, layout.width, 2, 1},
                      &w->err) &&
        geotiff_finish(geotiff, &w->err));
    struct labels labels;
    assert_true(labels_read(&w->scope, &file, image, &(struct label_options){0}, &labels, &w->err));
    assert_memory_equal(labels.numbers, numbers, sizeof numbers);
    assert_string_equal(labels.legend.names[0], legend.names[0]);
    assert_string_equal(labels.legend.names[1], legend.names[1]);
    const struct raster *map = raster_open(&w->scope, &file, &w->err);
    assert_string_equal(map->quantity, "class");
    assert_string_equal(map->reduced_by, "abc");
    assert_string_equal(map->info[0].name, "class");
}

static void test_colours_are_distinct(void **state) {
    (void)state;
    uint8_t a[3], b[3];
    for (int first = 1; first <= LEGEND_COLOURS; first++)
        for (int second = 0; second < first; second++) {
            legend_colour(first, a);
            legend_colour(second, b);
            assert_true(hypot(hypot(a[0] - b[0], a[1] - b[1]), a[2] - b[2]) >= (first <= 24 ? 50 : 1));
        }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        WORKSPACE_TEST(test_floats_with_gaps_names_and_nodata),
        WORKSPACE_TEST(test_other_values_are_refused_with_their_place),
        WORKSPACE_TEST(test_labels_must_fit_the_image),
        WORKSPACE_TEST(test_a_class_map_reads_back_as_labels),
        cmocka_unit_test(test_colours_are_distinct),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
