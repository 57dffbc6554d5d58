/* A Landsat Level-1 scene: its MTL, of any generation, and the band files beside it. */
#pragma once
#include "workers/formats/folder.h"
#include "workers/formats/landsat_sensors.h"
#include "workers/formats/mtl.h"

/* A band that the MTL lists. */
struct scene_band {
    const struct landsat_band *band;
    const char *file_name;
    const struct file *file; /* NULL where it is absent */
};

struct landsat_scene {
    struct mtl mtl;
    const char *spacecraft, *sensor, *date;      /* as the MTL has them; the date may be NULL */
    struct scene_band bands[LANDSAT_MOST_BANDS]; /* in band order */
    int band_count;
};

/* Whether its name ends as that of an MTL does, and so as no raster's. */
bool landsat_may_be_mtl(const struct file *file);

/* False too for a folder that cannot be listed. */
bool landsat_folder_has_mtl(const struct file *file);

/* Refuses Level-2 products, and a folder that holds no scene or several. */
bool landsat_open(struct scope *scope, const struct file *file, struct landsat_scene *scene,
                  struct error *err);
