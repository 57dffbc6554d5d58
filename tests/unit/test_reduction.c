/* Every method of reduction gives a team of any size the scores that it gives one rank. */
#include "tests/unit/ranks.h"
#include "workers/methods/random.h"
#include "workers/methods/reduction.h"

enum { WIDTH = 30, HEIGHT = 25, PIXELS = WIDTH * HEIGHT, BANDS = 6, COMPONENTS = 3 };

struct job {
    struct reduction_request request;
    float scores[COMPONENTS][PIXELS]; /* each rank fills its rows */
};

static bool keep_rows(void *context, const struct score_rows *rows, struct error *err) {
    (void)err;
    struct job *job = context;
    for (int k = 0, size = rows->rows * WIDTH; k < COMPONENTS; k++)
        memcpy(&job->scores[k][rows->first_row * WIDTH], &rows->planes[k * size], sizeof(float) * size);
    return true;
}

static bool fit_and_project(struct task *task, const struct team *team, void *context, struct error *err) {
    struct job *job = context;
    struct reduction_request request = job->request;
    struct reduction_fit fit;
    request.team = team;
    return reduction_fit(task, &request, &fit, err) &&
           reduction_project(task, team, &fit.model, request.cube, NULL, (struct score_sink){keep_rows, job},
                             err);
}

static void test_teams_agree(void **state) {
    (void)state;
    static float pixels[PIXELS][BANDS];
    static struct job alone, shared;
    struct band_coding coding[BANDS];
    struct random random = random_start(1, "scene");
    for (int band = 0; band < BANDS; band++) {
        coding[band] = (struct band_coding){1, 0, NAN};
        for (int i = 0; i < PIXELS; i++)
            pixels[i][band] = i % 97 == band ? NAN
                                             : sinf((float)(i * (band + 1)) / 200) +
                                                   0.1F * (band + 1) * random_signed(&random);
    }
    struct cube cube = {WIDTH, HEIGHT, BANDS, SAMPLE_F32, INTERLEAVE_BIP, 1, coding, .resident = pixels};
    for (enum reduction_method method = REDUCTION_PCA; method <= REDUCTION_ISOMAP; method++) {
        alone.request = (struct reduction_request){
            method,         .cube = &cube, .components = COMPONENTS, .tolerance = 1e-6, .most_passes = 100,
            .neighbours = 8};
        assert_string_equal(ranks_run(1, fit_and_project, &alone).detail, "");
        for (int size = 2; size <= MOST_RANKS; size += 3) {
            shared = (struct job){.request = alone.request};
            assert_string_equal(ranks_run(size, fit_and_project, &shared).detail, "");
            for (int at = 0; at < COMPONENTS * PIXELS; at++) {
                float expected = alone.scores[at / PIXELS][at % PIXELS],
                      found = shared.scores[at / PIXELS][at % PIXELS];
                assert_true(at % PIXELS % 97 < BANDS ? isnan(found) : fabsf(found - expected) < 1e-4F);
            }
        }
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(test_teams_agree)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
