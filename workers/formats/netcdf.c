/* Classic netCDF, versions 1, 2 and 5: a big-endian header that lists dimensions, attributes and variables,
 * then each variable's samples. Variables along the unlimited dimension take turns, a record at a time.
 * The netCDF library is not used: it reads a file that is cut short as zeros, and serves one thread. */
#include "workers/formats/container.h"
#include "workers/formats/readers.h"

#include <string.h>

enum { HEADER_MAX_BYTES = 16 << 20, FIRST_BYTES = 64 << 10, MOST_AXES = 32, TYPE_TEXT = 2, TYPE_COUNT = 12 };
#define LENGTH_MOST (INT64_C(1) << 50) /* sums of a few of these cannot overflow */

/* By netCDF's number for the type. */
static const enum sample_type types[TYPE_COUNT] = {[1] = SAMPLE_I8, SAMPLE_U8,  SAMPLE_I16, SAMPLE_I32,
                                                   SAMPLE_F32,      SAMPLE_F64, SAMPLE_U8,  SAMPLE_U16,
                                                   SAMPLE_U32,      SAMPLE_I64, SAMPLE_U64};

/* Once it has failed, a cursor gives zeros. */
struct cursor {
    const char *bytes;
    int64_t size, at;
    int count_bytes, offset_bytes;
    bool overrun, invalid;
};

struct span {
    const char *start;
    int64_t bytes;
};

struct dimension {
    struct span name;
    int64_t length; /* 0 for the unlimited one */
};

struct layout {
    struct cursor attributes;
    const struct dimension *dimensions[3]; /* by axis; may be NULL */
    bool has_records;
    int record_axis;      /* negative where there is one record, whose axis is left out */
    int64_t begin, bytes; /* of its samples, or of those in one record */
};

struct header {
    int descriptor;
    int64_t records, record_bytes, dimension_count;
    struct dimension *dimensions;
    struct cursor attributes;
};

static struct span take(struct cursor *cursor, int64_t bytes) {
    cursor->overrun |= ROUND_UP(bytes, 4) > cursor->size - cursor->at;
    if (cursor->overrun || cursor->invalid)
        return (struct span){"", 0};
    struct span span = {cursor->bytes + cursor->at, bytes};
    cursor->at += ROUND_UP(bytes, 4);
    return span;
}

static int64_t take_number(struct cursor *cursor, int bytes, int64_t most) {
    struct span span = take(cursor, bytes);
    uint64_t number = 0;
    for (int i = 0; i < span.bytes; i++)
        number = number << 8 | (uint8_t)span.start[i];
    cursor->invalid |= number > (uint64_t)most;
    return cursor->invalid ? 0 : (int64_t)number;
}

static int64_t take_count(struct cursor *cursor, int64_t most) {
    return take_number(cursor, cursor->count_bytes, most);
}

static struct span take_name(struct cursor *cursor) {
    return take(cursor, take_count(cursor, HEADER_MAX_BYTES));
}

/* Returns the length of a list, which begins with a tag of its kind. */
static int64_t take_list(struct cursor *cursor, int64_t most) {
    (void)take(cursor, 4);
    return take_count(cursor, most);
}

static int take_type(struct cursor *cursor) {
    int type = (int)take_number(cursor, 4, TYPE_COUNT - 1);
    cursor->invalid |= type == 0 && !cursor->overrun;
    return type;
}

/* Passes over a list of attributes. Returns the type of the one that is named, or 0, and sets its values. */
static int take_attributes(struct cursor *cursor, const char *wanted, struct span *values) {
    int found = 0;
    for (int64_t left = take_list(cursor, HEADER_MAX_BYTES); left && !cursor->overrun && !cursor->invalid;
         left--) {
        struct span name = take_name(cursor);
        int type = take_type(cursor);
        struct span own = take(cursor, take_count(cursor, HEADER_MAX_BYTES) * sample_size(types[type]));
        if (wanted && name.bytes == (int64_t)strlen(wanted) &&
            memcmp(name.start, wanted, strlen(wanted)) == 0) {
            found = type;
            *values = own;
        }
    }
    return found;
}

static struct attribute read_attribute(struct scope *scope, const struct container *container,
                                       const struct variable *variable, const char *name) {
    struct cursor cursor = variable ? ((const struct layout *)variable->own)->attributes
                                    : ((const struct header *)container->own)->attributes;
    struct span values = {"", 0};
    struct error ignored;
    int type = take_attributes(&cursor, name, &values), size = sample_size(types[type]);
    if (!type || values.bytes > ATTRIBUTE_MAX_BYTES)
        return (struct attribute){0};
    if (type == TYPE_TEXT)
        return (struct attribute){.text =
                                      scope_printf(scope, &ignored, "%.*s", (int)values.bytes, values.start)};
    void *samples = scope_alloc(scope, (size_t)values.bytes, 1, &ignored);
    double *numbers = samples ? SCOPE_NEW(scope, double, (size_t)(values.bytes / size), &ignored) : NULL;
    if (!numbers)
        return (struct attribute){0};
    memcpy(samples, values.start, (size_t)values.bytes);
    samples_swap(samples, values.bytes, HOST_IS_BIG_ENDIAN ? 1 : size);
    for (int64_t i = 0; i < values.bytes / size; i++)
        numbers[i] = sample_at(samples, types[type], i);
    return (struct attribute){NULL, numbers, values.bytes / size};
}

static const char *axis_name(struct scope *scope, const struct container *container,
                             const struct variable *variable, int axis) {
    const struct dimension *dimension = ((const struct layout *)variable->own)->dimensions[axis];
    struct error ignored;
    (void)container;
    return dimension
               ? scope_printf(scope, &ignored, "%.*s", (int)dimension->name.bytes, dimension->name.start)
               : NULL;
}

/* A vector along the unlimited dimension is gathered from its records. */
struct gatherer {
    const struct container *container;
    const struct variable *variable;
};

static bool gather(void *context, const struct slab *slab, void *to, struct error *err) {
    const struct gatherer *self = context;
    const struct header *header = self->container->own;
    struct array_source source = {header->descriptor,
                                  (uint64_t)((const struct layout *)self->variable->own)->begin,
                                  !HOST_IS_BIG_ENDIAN, .pitches = {0, header->record_bytes}};
    return array_read(self->container->file, &source, (const int64_t[]){1, header->records, 1},
                      sample_size(self->variable->type),
                      &(struct slab){{0, slab->start[2], 0}, {1, slab->count[2], 1}}, to, err);
}

static bool open_variable(struct scope *scope, const struct container *container,
                          const struct variable *variable, struct array_source *source,
                          enum sample_type *type, struct error *err) {
    const struct header *header = container->own;
    const struct layout *layout = variable->own;
    *type = variable->type;
    *source =
        (struct array_source){header->descriptor, (uint64_t)layout->begin, .swapped = !HOST_IS_BIG_ENDIAN};
    if (!layout->has_records || layout->record_axis < 0 || header->record_bytes == layout->bytes)
        return true;
    if (layout->record_axis < 2) {
        source->pitches[layout->record_axis] = header->record_bytes;
        return true;
    }
    struct gatherer *gatherer = SCOPE_NEW(scope, struct gatherer, 1, err);
    if (gatherer)
        *gatherer = (struct gatherer){container, variable};
    *source = (struct array_source){.read = gather, gatherer, {1, 1, header->records}};
    return gatherer;
}

static bool take_variable(struct scope *scope, struct container *container, struct cursor *cursor,
                          struct error *err) {
    const struct header *header = container->own;
    struct span name = take_name(cursor);
    struct variable *variable = container_add(scope, container, name.start, (size_t)name.bytes, err);
    struct layout *layout = variable ? variable->own = SCOPE_NEW(scope, struct layout, 1, err) : NULL;
    if (!layout)
        return false;
    int rank = (int)take_count(cursor, header->dimension_count ? MOST_AXES : 0);
    int64_t lengths[MOST_AXES];
    double samples = 1;
    for (int i = 0; i < rank; i++) {
        const struct dimension *dimension =
            &header->dimensions[take_count(cursor, header->dimension_count - 1)];
        cursor->invalid |= !dimension->length && i > 0 && !cursor->overrun;
        layout->has_records |= !dimension->length;
        lengths[i] = dimension->length ? dimension->length : header->records;
        samples *= (double)GREATER(dimension->length, 1);
        if (i >= rank - 3)
            layout->dimensions[3 - rank + i] = dimension;
    }
    layout->record_axis = 3 - rank;
    layout->attributes = *cursor;
    (void)take_attributes(cursor, NULL, NULL);
    int type = take_type(cursor);
    (void)take(cursor, cursor->count_bytes); /* its size, which is wrong from 4 GiB up */
    layout->begin = take_number(cursor, cursor->offset_bytes, LENGTH_MOST);
    cursor->invalid |= samples > (double)(LENGTH_MOST >> 8);
    layout->bytes = cursor->invalid ? 0 : (int64_t)samples * sample_size(types[type]);
    if (type != TYPE_TEXT)
        variable_set_shape(variable, types[type], rank, lengths);
    return true;
}

static bool take_header(struct scope *scope, struct container *container, struct cursor *cursor,
                        struct error *err) {
    struct header *header = container->own;
    int version = take(cursor, 4).bytes ? cursor->bytes[3] : 1;
    cursor->count_bytes = version == 5 ? 8 : 4;
    cursor->offset_bytes = version == 1 ? 4 : 8;
    header->records = take_count(cursor, LENGTH_MOST);
    header->dimension_count = take_list(cursor, CONTAINER_MAX_VARIABLES);
    if (!(header->dimensions = SCOPE_NEW(scope, struct dimension, (size_t)header->dimension_count, err)))
        return false;
    for (int64_t i = 0; i < header->dimension_count; i++) {
        header->dimensions[i].name = take_name(cursor);
        header->dimensions[i].length = take_count(cursor, LENGTH_MOST);
    }
    header->attributes = *cursor;
    (void)take_attributes(cursor, NULL, NULL);
    container->count = 0;
    container->variables = NULL;
    for (int64_t left = take_list(cursor, HEADER_MAX_BYTES); left && !cursor->overrun && !cursor->invalid;
         left--)
        if (!take_variable(scope, container, cursor, err))
            return false;
    return true;
}

/* Works out the size of a record, and refuses a file that ends before some variable does. */
static bool check_extent(const struct container *container, int64_t size, struct error *err) {
    struct header *header = container->own;
    int sharing = 0;
    double padded = 0, end = 0;
    for (int i = 0; i < container->count; i++) {
        const struct layout *layout = container->variables[i].own;
        if (!layout->has_records)
            continue;
        int64_t own = ROUND_UP(layout->bytes, 4);
        padded += (double)own;
        header->record_bytes = sharing++ ? (int64_t)LESSER(padded, (double)LENGTH_MOST) : layout->bytes;
    }
    for (int i = 0; i < container->count; i++) {
        const struct layout *layout = container->variables[i].own;
        double later = layout->has_records ? (double)(header->records - 1) * (double)header->record_bytes : 0;
        if (!layout->has_records || header->records)
            end = GREATER(end, (double)(layout->begin + layout->bytes) + later);
    }
    return file_check_length(container->file, size, (int64_t)LESSER(end, (double)LENGTH_MOST), err);
}

bool netcdf_open(struct scope *scope, struct container *container, struct error *err) {
    const struct file *file = container->file;
    struct header *header = container->own = SCOPE_NEW(scope, struct header, 1, err);
    int64_t size = 0;
    if (!header || (header->descriptor = file_open(scope, file, &size, err)) < 0)
        return false;
    container->format = "netCDF";
    container->open = open_variable;
    container->attribute = read_attribute;
    container->axis_name = axis_name;
    /* The header does not state its length, so ever more is read until it fits. */
    struct cursor cursor = {.overrun = true};
    for (int64_t most = FIRST_BYTES; cursor.overrun && !cursor.invalid && cursor.size < size; most *= 16) {
        if (most > HEADER_MAX_BYTES)
            return FAIL(err, ERROR_TOO_LARGE, file->field,
                        "%s has a header of over 16 MiB. Save the raster in a file of its own.",
                        file->address);
        char *bytes = scope_alloc(scope, (size_t)LESSER(most, size), 1, err);
        cursor = (struct cursor){bytes, .size = LESSER(most, size)};
        if (!bytes || !blocks_read_stored(file, header->descriptor, bytes, cursor.size, 0, 1, err) ||
            !take_header(scope, container, &cursor, err))
            return false;
    }
    if (cursor.overrun || cursor.invalid)
        return FAIL(err, ERROR_FILE, file->field, "%s has a netCDF header that is damaged or cut short.",
                    file->address);
    return check_extent(container, size, err);
}
