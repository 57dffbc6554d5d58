#include "workers/processes/common/class_map.h"

#include "workers/formats/folder.h"
#include "workers/processes/common/shared_output.h"

#include <math.h>

struct class_map {
    struct job *job;
    int64_t width, height;
    bool in_bytes;
    struct geotiff *classes, *confidence;
    struct preview *preview;
    const char *preview_path;
};

struct class_map *class_map_open(struct job *job, struct scope *scope, const struct raster *image,
                                 const struct legend *legend, const struct class_map_paths *paths,
                                 struct error *err) {
    static const struct band_info class_band = {"class", NAN, false},
                                  confidence_band = {"confidence", NAN, false};
    struct class_map *map = SCOPE_NEW(scope, struct class_map, 1, err);
    if (!map)
        return NULL;
    *map =
        (struct class_map){job, image->width, image->height, legend->numbers[legend->count - 1] <= UINT8_MAX,
                           .preview_path = paths->preview};
    struct geotiff_layout classes = {
        image->width,        image->height,   1, map->in_bytes ? SAMPLE_U8 : SAMPLE_U16, &class_band,
        image->georeference, .legend = legend};
    struct geotiff_layout confidence = {image->width, image->height,    1,
                                        SAMPLE_F32,   &confidence_band, .georeference = image->georeference};
    double start = clock_seconds();
    bool opened =
        (!paths->classes ||
         (map->classes = shared_geotiff_create(job, scope, paths->classes, &classes, err))) &&
        (!paths->confidence ||
         (map->confidence = shared_geotiff_create(job, scope, paths->confidence, &confidence, err))) &&
        (!paths->preview ||
         (map->preview = preview_create(scope, image->width, image->height, 1, true, err)));
    job_time(job, PHASE_WRITE, clock_seconds() - start);
    return opened ? map : NULL;
}

static bool write_classes(const struct class_map *map, struct strip strip, int first_row, struct error *err) {
    SCOPED struct scope scope = {0};
    if (map->in_bytes) {
        const uint16_t *numbers = strip.data;
        int64_t count = strip.rows * strip.width;
        uint8_t *bytes = strip.data = SCOPE_NEW(&scope, uint8_t, count, err);
        if (!bytes)
            return false;
        strip.type = SAMPLE_U8;
#pragma omp parallel for simd if (parallel : count > PARALLEL_LABELS)
        for (int64_t i = 0; i < count; i++)
            bytes[i] = (uint8_t)numbers[i];
    }
    return geotiff_write(map->classes, 0, first_row, &strip, err);
}

bool class_map_write(struct class_map *map, const struct map_rows *rows, struct error *err) {
    double start = clock_seconds();
    struct strip strip = {(void *)rows->numbers, SAMPLE_U16, INTERLEAVE_BSQ, map->width, rows->rows, 1};
    struct strip confidence = {
        (void *)rows->confidence, SAMPLE_F32, INTERLEAVE_BSQ, map->width, rows->rows, 1};
    if (map->preview)
        preview_add(map->preview, 0, &strip, 0, rows->first_row, 0);
    bool written =
        (!map->confidence || geotiff_write(map->confidence, 0, rows->first_row, &confidence, err)) &&
        (!map->classes || write_classes(map, strip, rows->first_row, err));
    job_time(map->job, PHASE_WRITE, clock_seconds() - start);
    return written;
}

bool class_map_finish(struct class_map *map, struct error *err) {
    double start = clock_seconds();
    bool finished =
        (!map->classes || shared_geotiff_finish(map->job, map->classes, err)) &&
        (!map->confidence || shared_geotiff_finish(map->job, map->confidence, err)) &&
        (!map->preview || shared_preview_save(map->job, map->preview, map->height, map->preview_path, err));
    job_time(map->job, PHASE_WRITE, clock_seconds() - start);
    return finished;
}

bool tile_output_open(struct job *job, const char *name, const char *const *tile_names, int count,
                      struct tile_output *output, struct error *err) {
    struct scope *scope = job_task(job)->scope;
    *output = (struct tile_output){job, name, job_wants_output(job, name) ? count : 0,
                                   SCOPE_NEW(scope, const char *, count, err),
                                   SCOPE_NEW(scope, const char *, count, err)};
    if (!output->paths || !output->names)
        return false;
    for (int i = 0; i < output->count; i++) {
        output->paths[i] = count == 1 ? job_output_path(job, name, MEDIA_GEOTIFF, err)
                                      : scope_printf(scope, err, "%s/%s-%d.tif", job_scratch(job), name, i);
        output->names[i] = scope_printf(scope, err, "%s.tif", tile_names[i]);
        if (!output->paths[i] || !output->names[i])
            return false;
    }
    return true;
}

bool tile_output_finish(const struct tile_output *output, struct error *err) {
    if (output->count <= 1)
        return true;
    double start = clock_seconds();
    const char *path = job_output_path(output->job, output->name, MEDIA_ZIP, err);
    bool written = path && folder_write_zip(path, output->paths, output->names, output->count, err);
    job_time(output->job, PHASE_WRITE, clock_seconds() - start);
    return written;
}
