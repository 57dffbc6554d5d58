/* The GeoTIFF writer, read back by GDAL. */
#include "tests/unit/unit.h"
#include "workers/formats/formats.h"
#include "workers/formats/geotiff_header.h"

#include <cpl_vsi.h>
#include <fcntl.h>
#include <gdal.h>
#include <math.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

enum { WIDTH = 1001, HEIGHT = 203, BANDS = 2, PIXELS = WIDTH * HEIGHT };

static char folder[] = "/tmp/swathd-geotiff-XXXXXX", path[64];
static float pixels[BANDS * PIXELS], read_back[BANDS * PIXELS];

static int set_up(void **state) {
    (void)state;
    formats_start();
    for (int i = 0; i < BANDS * PIXELS; i++)
        pixels[i] = (float)(i % 9973) * 0.37f;
    return mkdtemp(folder) && snprintf(path, sizeof path, "%s/a.tif", folder) > 0 ? 0 : -1;
}

/* Fails if the writer has left any other file. */
static int tear_down(void **state) {
    (void)state;
    return unlink(path) || rmdir(folder);
}

/* Writes from several threads, bottom up, `step` rows at a time. */
static bool write_pixels(bool compress, int64_t step, struct error *err) {
    SCOPED struct scope scope = {0};
    struct geotiff_layout layout = {WIDTH, HEIGHT, BANDS, SAMPLE_F32, .compress = compress};
    struct geotiff *geotiff = geotiff_create(&scope, path, &layout, err);
    if (!geotiff)
        return false;
    int failures = 0;
#pragma omp parallel for schedule(dynamic) num_threads(3) reduction(+ : failures)
    for (int64_t i = DIVIDE_UP(HEIGHT, step) * BANDS - 1; i >= 0; i--) {
        int64_t band = i % BANDS, row = i / BANDS * step;
        struct error own;
        struct strip rows = {pixels + band * PIXELS + row * WIDTH, SAMPLE_F32, INTERLEAVE_BSQ, WIDTH,
                             LESSER(step, HEIGHT - row),           1};
        if (!geotiff_write(geotiff, (int)band, row, &rows, &own)) {
            failures++;
#pragma omp critical
            *err = own;
        }
    }
    return !failures && geotiff_finish(geotiff, err);
}

static void test_any_order_gives_the_same_file(void **state) {
    (void)state;
    struct error err;
    for (int compress = 0; compress < 2; compress++) {
        GByte *files[2];
        vsi_l_offset sizes[2];
        for (int i = 0; i < 2; i++) {
            assert_true(write_pixels(compress, i ? 7 : HEIGHT, &err));
            assert_true(VSIIngestFile(NULL, path, &files[i], &sizes[i], -1));
        }
        assert_int_equal(sizes[0], sizes[1]);
        assert_memory_equal(files[0], files[1], sizes[0]);
        assert_int_equal(sizes[0] < sizeof pixels, compress);
        VSIFree(files[0]);
        VSIFree(files[1]);

        GDALDatasetH dataset = GDALOpen(path, GA_ReadOnly);
        assert_int_equal(GDALDatasetRasterIO(dataset, GF_Read, 0, 0, WIDTH, HEIGHT, read_back, WIDTH, HEIGHT,
                                             GDT_Float32, BANDS, NULL, 0, 0, 0),
                         CE_None);
        assert_memory_equal(read_back, pixels, sizeof pixels);
        GDALClose(dataset);
    }
}

/* More pieces than one system call takes, in strips of four rows and a last one of two. */
static void test_many_bands_at_once(void **state) {
    (void)state;
    enum { MANY = 300, ROWS = 10 };
    SCOPED struct scope scope = {0};
    struct error err;
    size_t count = (size_t)MANY * ROWS * WIDTH;
    float *values = SCOPE_NEW(&scope, float, 2 * count, &err);
    for (size_t i = 0; i < count; i++)
        values[i] = (float)i;
    struct geotiff *geotiff =
        geotiff_create(&scope, path, &(struct geotiff_layout){WIDTH, ROWS, MANY, .type = SAMPLE_F32}, &err);
    struct strip planes = {values, SAMPLE_F32, INTERLEAVE_BSQ, WIDTH, ROWS, MANY};
    assert_true(geotiff_write(geotiff, 0, 0, &planes, &err) && geotiff_finish(geotiff, &err));

    GDALDatasetH dataset = GDALOpen(path, GA_ReadOnly);
    assert_int_equal(GDALDatasetRasterIO(dataset, GF_Read, 0, 0, WIDTH, ROWS, values + count, WIDTH, ROWS,
                                         GDT_Float32, MANY, NULL, 0, 0, 0),
                     CE_None);
    assert_memory_equal(values + count, values, sizeof *values * count);
    GDALClose(dataset);
}

static void test_class_map(void **state) {
    (void)state;
    SCOPED struct scope scope = {0};
    struct error err;
    const uint16_t numbers[] = {2, 300}, map[] = {0, 300, 2};
    const char *names[] = {NULL, "<Wheat & \"rye\">"};
    struct geotiff_layout layout = {3, 1, 1, SAMPLE_U16, .legend = &(struct legend){2, numbers, names}};
    struct geotiff *geotiff = geotiff_create(&scope, path, &layout, &err);
    assert_false(geotiff_finish(geotiff, &err));
    assert_true(geotiff_write(geotiff, 0, 0,
                              &(struct strip){(void *)map, SAMPLE_U16, INTERLEAVE_BSQ, 3, 1, 1}, &err) &&
                geotiff_finish(geotiff, &err));

    GDALDatasetH dataset = GDALOpen(path, GA_ReadOnly);
    GDALRasterBandH band = GDALGetRasterBand(dataset, 1);
    uint16_t read[3];
    uint8_t rgb[3];
    legend_colour(300, rgb);
    assert_int_equal(GDALRasterIO(band, GF_Read, 0, 0, 3, 1, read, 3, 1, GDT_UInt16, 0, 0), CE_None);
    assert_memory_equal(read, map, sizeof map);
    assert_string_equal(GDALGetMetadataItem(band, "CLASS_300", NULL), names[1]);
    assert_string_equal(GDALGetMetadataItem(dataset, "COMPRESSION", "IMAGE_STRUCTURE"), "DEFLATE");
    assert_int_equal(GDALGetColorEntry(GDALGetRasterColorTable(band), 300)->c2, rgb[1]);
    GDALClose(dataset);
}

/* Only the last row is written, so the file takes almost no disk. */
static void test_rows_beyond_4_gib(void **state) {
    (void)state;
    SCOPED struct scope scope = {0};
    struct error err;
    struct geotiff_header header;
    const int64_t height = 1100000, row_bytes = WIDTH * sizeof(float), place = 5LL << 30;
    struct geotiff_layout layout = {WIDTH, height, 1, .type = SAMPLE_F32};
    assert_true(geotiff_header_make(&scope, &layout, 11, &header, &err));
    geotiff_header_place(&header, height / 11 - 1, place, 11 * row_bytes);
    int file = open(path, O_WRONLY | O_CREAT | O_TRUNC, 0600);
    assert_int_equal(pwrite(file, header.bytes, header.size, 0), header.size);
    assert_int_equal(pwrite(file, pixels, row_bytes, place + 10 * row_bytes), row_bytes);
    assert_int_equal(close(file), 0);

    GDALDatasetH dataset = GDALOpen(path, GA_ReadOnly);
    assert_int_equal(GDALRasterIO(GDALGetRasterBand(dataset, 1), GF_Read, 0, height - 1, WIDTH, 1, read_back,
                                  WIDTH, 1, GDT_Float32, 0, 0),
                     CE_None);
    assert_memory_equal(read_back, pixels, row_bytes);
    GDALClose(dataset);
}

static void test_no_room(void **state) {
    (void)state;
    struct rlimit before;
    assert_int_equal(getrlimit(RLIMIT_FSIZE, &before), 0);
    (void)signal(SIGXFSZ, SIG_IGN);
    for (int compress = 0; compress < 2; compress++) {
        struct error err = {0};
        (void)setrlimit(RLIMIT_FSIZE, &(struct rlimit){20000, before.rlim_max});
        bool written = write_pixels(compress, 7, &err);
        (void)setrlimit(RLIMIT_FSIZE, &before);
        assert_false(written);
        assert_int_equal(err.kind, ERROR_STORAGE);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_any_order_gives_the_same_file), cmocka_unit_test(test_many_bands_at_once),
        cmocka_unit_test(test_class_map), cmocka_unit_test(test_rows_beyond_4_gib),
        cmocka_unit_test(test_no_room)};
    return cmocka_run_group_tests(tests, set_up, tear_down);
}
