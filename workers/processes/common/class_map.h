/* Writes a class map as its rows arrive, with its confidence and its preview. */
#pragma once
#include "workers/formats/geotiff.h"
#include "workers/job.h"
#include "workers/methods/map.h"

/* Any of them may be NULL. */
struct class_map_paths {
    const char *classes, *confidence, *preview;
};

struct class_map *class_map_open(struct job *job, struct scope *scope, const struct raster *image,
                                 const struct legend *legend, const struct class_map_paths *paths,
                                 struct error *err);
bool class_map_write(struct class_map *map, const struct map_rows *rows, struct error *err);
bool class_map_finish(struct class_map *map, struct error *err);

/* An output that is a GeoTIFF for each of `count` tiles: the file itself for one, and for more a zip. */
struct tile_output {
    struct job *job;
    const char *name;
    int count;
    const char **paths, **names; /* NULL paths where the request does not want it */
};

/* `tile_names` have no extension. */
bool tile_output_open(struct job *job, const char *name, const char *const *tile_names, int count,
                      struct tile_output *output, struct error *err);
bool tile_output_finish(const struct tile_output *output, struct error *err);
