/* Picks a reader of labels, makes their legend, and colours their classes. */
#include "workers/formats/label_readers.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

void legend_colour(int number, uint8_t rgb[3]) {
    /* Far apart in hue and lightness, the plainest first. */
    static const uint32_t first[] = {0xe0262c, 0x2fa83a, 0x2a56d6, 0xffdc1e, 0xff8a14, 0x8a26b5,
                                     0x35e0e8, 0xf23fd8, 0xb0f03c, 0xffb8cc, 0x12807e, 0x8f5a1e,
                                     0xc4aaff, 0x7a0f22, 0xa8ffd0, 0x7f9408, 0x141a70, 0xfff3c2,
                                     0x969696, 0x0c4716, 0x6fb1f2, 0xd9a877, 0xb8517a, 0x40384a};
    int index = (number - 1) % LEGEND_COLOURS;
    for (int channel = 0; channel < 3; channel++) {
        /* After the list, steps that share no factor with 208 scatter the rest through the colour cube. */
        static const int steps[3] = {79, 131, 37};
        if (number < 1)
            rgb[channel] = 0;
        else if (index < COUNT_OF(first))
            rgb[channel] = (uint8_t)(first[index] >> (16 - 8 * channel));
        else
            rgb[channel] = (uint8_t)(32 + (index * steps[channel] + index / 13 * 29 * channel) % 208);
    }
}

struct box labels_raster_extent(const struct raster *raster) {
    return box_map(georeference_affine(&raster->georeference),
                   (struct box){0, 0, (double)raster->width, (double)raster->height});
}

struct extent_text labels_extent_text(struct box box, const struct georeference *place) {
    struct extent_text result;
    char crs[80];
    georeference_name(place, crs, sizeof crs);
    (void)snprintf(result.text, sizeof result.text, "x %.9g to %.9g, y %.9g to %.9g%s%s", box.left, box.right,
                   box.top, box.bottom, *crs ? " in " : "", crs);
    return result;
}

void labels_warn(struct label_reader *reader, const char *format, ...) {
    char sentence[sizeof reader->warning];
    va_list arguments;
    va_start(arguments, format);
    size_t length = (size_t)vsnprintf(sentence, sizeof sentence, format, arguments),
           used = strlen(reader->warning);
    va_end(arguments);
    if (used + 1 + length < sizeof reader->warning)
        (void)stpcpy(stpcpy(reader->warning + used, used ? " " : ""), sentence);
}

bool labels_check_classes(const struct label_reader *reader, struct error *err) {
    int most = reader->options->most_classes;
    return !most || reader->classes <= most ||
           FAIL(err, ERROR_TOO_LARGE, reader->file->field,
                "%s holds at least %d classes, over the limit of %d. Are they class numbers?",
                reader->file->address, reader->classes, most);
}

static bool make_legend(struct scope *scope, const struct label_reader *reader, struct legend *legend,
                        struct error *err) {
    uint16_t *numbers = SCOPE_NEW(scope, uint16_t, (size_t)reader->classes, err);
    const char **names = SCOPE_NEW(scope, const char *, (size_t)reader->classes, err);
    if (!numbers || !names)
        return false;
    *legend = (struct legend){.numbers = numbers};
    for (int number = 1; legend->count < reader->classes; number++) {
        if (!reader->occurs[number])
            continue;
        if (number < reader->name_count && reader->names[number]) {
            if (!(names[legend->count] = scope_printf(scope, err, "%s", reader->names[number])))
                return false;
            legend->names = names;
        }
        numbers[legend->count++] = (uint16_t)number;
    }
    return true;
}

bool labels_read(struct scope *scope, const struct file *file, const struct raster *image,
                 const struct label_options *options, struct labels *labels, struct error *err) {
    SCOPED struct scope local = {0};
    *labels =
        (struct labels){.numbers = SCOPE_NEW(scope, uint16_t, (size_t)(image->width * image->height), err)};
    struct label_reader reader = {&local,  file,   image,
                                  options, labels, .occurs = SCOPE_NEW(&local, bool, LABEL_MAX + 1, err)};
    return labels->numbers && reader.occurs &&
           (labels_are_shapes(file) ? labels_read_shapes : labels_read_raster)(&reader, err) &&
           labels_check_classes(&reader, err) && make_legend(scope, &reader, &labels->legend, err) &&
           (!*reader.warning || (labels->warning = scope_printf(scope, err, "%s", reader.warning)));
}

bool labels_list(struct scope *scope, const struct file *file, struct folder *folder, struct error *err) {
    if (!folder_list(scope, file, folder, err))
        return false;
    int count = 0;
    for (int i = 0; i < folder->count; i++)
        if (name_has_extension(folder->names[i], (const char *[]){".shp", ".gpkg", ".geojson", NULL})) {
            folder->files[count] = folder->files[i];
            folder->names[count++] = folder->names[i];
        }
    folder->count = count;
    return count || folder_list_rasters(scope, file, folder, err);
}
