/* Between labels.c and the readers of rasters and of shapes, which fill `labels->numbers`. */
#pragma once
#include "workers/formats/labels.h"

struct label_reader {
    struct scope *scope; /* closes once the legend is made */
    const struct file *file;
    const struct raster *image;
    const struct label_options *options;
    struct labels *labels;
    bool *occurs;             /* by class number */
    int classes;              /* that occur */
    const char *const *names; /* by class number; each may be NULL */
    int name_count;
    char warning[1200];
};

bool labels_read_raster(struct label_reader *reader, struct error *err);
bool labels_read_shapes(struct label_reader *reader, struct error *err);

static inline void labels_count(struct label_reader *reader, uint16_t number) {
    reader->classes += number && !reader->occurs[number];
    reader->occurs[number] = true;
}

/* Refuses too many classes. A reader calls it as it goes, so that the answer comes early. */
bool labels_check_classes(const struct label_reader *reader, struct error *err);

/* Adds a sentence to the warning. */
void labels_warn(struct label_reader *reader, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* Such as "x 400000 to 403000, y 4997000 to 5000000 in EPSG:32633". */
struct extent_text {
    char text[200];
};
struct extent_text labels_extent_text(struct box box, const struct georeference *place);
struct box labels_raster_extent(const struct raster *raster);
