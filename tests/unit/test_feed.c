/* Feeding strips to a device, and keeping them there. */
#include "tests/unit/trial.h"
#include "workers/methods/feed.h"

#include <string.h>

enum { WIDTH = 1031, HEIGHT = 61, BANDS = 5, ROW = WIDTH * BANDS, MOST_ROWS = 9 };

struct feed_case {
    enum interleave interleave;
    int spare_rows, kept_rows; /* that memory has room for, and that the first pass should then leave there */
    bool is_pinned;
};

struct scene {
    struct cube cube;
    int rows_read;
};

/* Each sample is its own number, counted through rows, columns and bands. */
static void number_samples(enum interleave interleave, int first_row, int rows, int32_t *data) {
    for (int y = 0; y < rows; y++)
        for (int x = 0; x < WIDTH; x++)
            for (int band = 0; band < BANDS; band++)
                data[interleave == INTERLEAVE_BSQ   ? (band * rows + y) * WIDTH + x
                     : interleave == INTERLEAVE_BIL ? (y * BANDS + band) * WIDTH + x
                                                    : (y * WIDTH + x) * BANDS + band] =
                    ((first_row + y) * WIDTH + x) * BANDS + band;
}

static bool read_numbers(void *context, int first_row, int rows, void *data, struct error *err) {
    (void)err;
    struct scene *scene = context;
    number_samples(scene->cube.interleave, first_row, rows, data);
    scene->rows_read += rows;
    return true;
}

static void assert_numbered(const struct cube *cube, int first_row, int rows, const int32_t *found) {
    static int32_t expected[MOST_ROWS * ROW];
    number_samples(cube->interleave, first_row, rows, expected);
    assert_memory_equal(found, expected, sizeof *found * rows * ROW);
}

/* Slow work comes before each strip is used, so a later copy that did not wait for it would show. */
static void pass_over(struct trial *trial, const struct cube *cube, int step) {
    enum { SQUARES = 1 << 21 };
    SCOPED struct scope scope = {0};
    struct error err;
    int32_t *out = trial_output(trial, SAMPLE_I32, (int64_t)HEIGHT * ROW, NULL, EXACTLY);
    int64_t *squares = DEVICE_NEW(trial->stream, &scope, int64_t, SQUARES, &err);
    struct feed *feed = feed_open(trial->stream, &scope, cube, step, &err);
    assert_true(squares && feed);
    for (int64_t row = 0; row < HEIGHT; row += step) {
        struct strip strip;
        assert_true(feed_load(feed, (int)row, (int)LESSER(step, HEIGHT - row), &strip, &err));
        for (int i = 0; i < (trial->stream->backend->shares_host_memory ? 0 : 40); i++)
            DEVICE_RUN(trial->stream, probe, .squares = squares, .count = SQUARES);
        device_copy(trial->stream, out + row * ROW, strip.data, strip_bytes(&strip));
    }
    const int32_t *found = trial_read(trial, out);
    for (int64_t row = 0; row < HEIGHT; row += step)
        assert_numbered(cube, (int)row, (int)LESSER(step, HEIGHT - row), found + row * ROW);
}

/* A GPU spares what it is offered, and a CPU a sixteenth of the server's. */
static void keep_within(struct trial *trial, struct cube *cube, int64_t bytes) {
    struct stream *stream = trial->stream;
    struct meter meter = {
        .granted = {INT64_MAX, INT64_MAX}, .host_limit = 16 * bytes, .spare_offered = bytes};
    struct error err;
    stream->meter = &meter;
    bool is_kept = feed_keep(stream, trial->scope, cube, true, &err);
    stream->meter = NULL;
    assert_true(is_kept);
}

static void feed_case(struct trial *trial, const void *parameters) {
    const struct feed_case *shape = parameters;
    struct error err;
    struct scene scene = {
        {WIDTH, HEIGHT, BANDS, SAMPLE_I32, shape->interleave, 1, NULL, read_numbers, .context = &scene}, 0};
    struct cube cube = scene.cube;
    int32_t *host = device_pinned(trial->stream, trial->scope, (size_t)HEIGHT * ROW, sizeof *host, &err);
    assert_non_null(host);
    if (shape->is_pinned) {
        number_samples(cube.interleave, 0, HEIGHT, host);
        cube.resident = host, cube.is_pinned = true;
        pass_over(trial, &cube, 4);
        return;
    }
    keep_within(trial, &cube, shape->spare_rows * cube_row_bytes(&cube));
    pass_over(trial, &cube, 4);
    assert_int_equal(scene.rows_read, HEIGHT);
    pass_over(trial, &cube, MOST_ROWS);
    int spared = shape->kept_rows == HEIGHT ? HEIGHT : shape->kept_rows / MOST_ROWS * MOST_ROWS;
    assert_int_equal(scene.rows_read, 2 * HEIGHT - spared);
    for (int row = 3; row + 7 <= HEIGHT; row += 17) {
        assert_true(cube.read(cube.context, row, 7, host, &err));
        assert_numbered(&cube, row, 7, host);
    }
}

static void test_strips_arrive_whole_and_are_read_once_if_kept(void **state) {
    (void)state;
    for (enum interleave interleave = 0; interleave < 3; interleave++) {
        const struct feed_case cases[] = {
            {interleave, 100, HEIGHT, false}, {interleave, 43, 40, false}, {interleave, 30, 0, false}};
        for (int i = 0; i < COUNT_OF(cases); i++)
            assert_backends_agree(feed_case, &cases[i]);
    }
    assert_backends_agree(feed_case, &(struct feed_case){INTERLEAVE_BIP, .is_pinned = true});
}

static bool refuse(void *context, enum memory memory, int64_t total) {
    (void)context, (void)memory, (void)total;
    return false;
}

static void test_a_lack_leaves_out_what_was_only_spared(void **state) {
    (void)state;
    struct error err;
    struct meter meter = {.granted = {0, 1000}, .ask = refuse, .spare_offered = 300};
    struct stream gpu = {&(struct backend){0}, .device.memory = 1600, .meter = &meter};
    assert_int_equal(device_claim_spare(&gpu, 100, 250), 200);
    assert_int_equal(device_claim_spare(&gpu, 101, 250), 0);
    assert_true(meter_take(&meter, MEMORY_DEVICE, 200, &err));
    assert_false(meter_take(&meter, MEMORY_DEVICE, 900, &err));
    assert_int_equal(meter.lacked[MEMORY_DEVICE], 900);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(test_strips_arrive_whole_and_are_read_once_if_kept),
                                       cmocka_unit_test(test_a_lack_leaves_out_what_was_only_spared)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
