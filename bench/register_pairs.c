/* Finds the transforms between pairs of images that are already in memory.
 *
 *     register_pairs cpu|cuda SOCKET...
 *
 * Each inherited socket is served by a thread with a stream of its own, as a worker's slots are. A line of
 * input is REFERENCE TARGET auto|hyfm|affine pinned|resident ROUNDS, and gets a line of JSON with the time of
 * each round, which for `pinned` includes the copy to the device. Files of several bands must not be
 * band-sequential. */
#include "bench/driver.h"
#include "workers/formats/formats.h"
#include "workers/formats/raster.h"
#include "workers/methods/registration.h"

#include <stdlib.h>

static bool load(struct task *task, const char *path, bool pinned, struct cube *cube, struct error *err) {
    struct raster *raster = raster_open(task->scope, &(struct file){"image", path, .path = path}, err);
    if (!raster)
        return false;
    *cube = (struct cube){(int)raster->width,
                          (int)raster->height,
                          raster->bands,
                          raster->type,
                          raster->bands == 1 ? INTERLEAVE_BIP : raster->interleave,
                          1,
                          .coding = raster->coding};
    size_t bytes = cube->height * cube_row_bytes(cube);
    struct staging memory;
    if (cube->interleave == INTERLEAVE_BSQ)
        return FAIL(err, ERROR_INPUT, NULL, "%s is band-sequential.", path);
    if (!device_staging(task->stream, task->scope, bytes, &memory, err) ||
        !raster_read(raster, 0, cube->height, memory.host, err))
        return false;
    device_copy(task->stream, memory.device, memory.host, bytes);
    cube->resident = pinned ? memory.host : memory.device;
    cube->is_pinned = pinned;
    return device_wait(task->stream, err);
}

static bool run_line(struct stream *stream, char *line, int channel, struct error *err) {
    SCOPED struct scope scope = {0};
    struct task task = {stream, .scope = &scope};
    enum { METHOD = 2, MEMORY, ROUNDS, WORDS };
    const char *words[WORDS];
    for (int i = 0; i < WORDS; i++)
        if (!(words[i] = strsep(&line, " ")))
            return FAIL(err, ERROR_INPUT, NULL, "A line needs REFERENCE TARGET METHOD MEMORY ROUNDS.");
    struct cube cubes[2];
    bool pinned = strcmp(words[MEMORY], "pinned") == 0;
    for (int i = 0; i < 2; i++)
        if (!load(&task, words[i], pinned, &cubes[i], err))
            return false;
    struct registration_request request = {{{&cubes[0], NULL, "reference"}, {&cubes[1], NULL, "target"}},
                                           cubes[0].bands == cubes[1].bands,
                                           .hyfm_only = strcmp(words[METHOD], "hyfm") == 0,
                                           strcmp(words[METHOD], "affine") == 0};
    struct registration found = {0};
    bool matched = false;
    (void)dprintf(channel, "{\"seconds\": [");
    for (long round = 0; round < strtol(words[ROUNDS], NULL, 10); round++) {
        double start = clock_seconds();
        matched = registration_find(&task, NULL, &request, &found, err);
        (void)dprintf(channel, "%s%g", round ? ", " : "", clock_seconds() - start);
        if (!matched && err->kind != ERROR_INPUT)
            return false;
    }
    struct affine map = found.placement.map;
    (void)dprintf(channel, "], \"matched\": %s, \"score\": %g, \"confidence\": %g, ",
                  matched ? "true" : "false", found.score, found.confidence);
    (void)dprintf(channel, "\"to_target\": [[%.17g, %.17g, %.17g], [%.17g, %.17g, %.17g]]}\n", map.xx, map.xy,
                  map.x0, map.yx, map.yy, map.y0);
    return true;
}

static bool serve(const struct backend *backend, int channel, struct error *err) {
    char line[1 << 13];
    FILE *requests = fdopen(channel, "r");
    if (!requests)
        return FAIL(err, ERROR_INPUT, NULL, "%d is not an open socket.", channel);
    struct stream *stream = backend->open(err);
    bool sound = stream;
    while (sound && fgets(line, sizeof line, requests))
        sound = run_line(stream, line, channel, err);
    if (stream)
        backend->close(stream);
    (void)fclose(requests);
    return sound;
}

static bool run_all(struct stream *stream, int count, char **arguments, struct error *err) {
    bool sound = true;
    formats_start();
#pragma omp parallel for num_threads(GREATER(count, 1))
    for (int i = 0; i < count; i++) {
        struct error own = {0};
        if (serve(stream->backend, (int)strtol(arguments[i], NULL, 10), &own))
            continue;
#pragma omp critical
        sound = FAIL(err, own.kind, NULL, "%s", own.detail);
    }
    return sound;
}

int main(int count, char **arguments) {
    return driver_main(count, arguments, run_all);
}
