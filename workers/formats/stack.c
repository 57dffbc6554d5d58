/* Joins rasters of one grid into a cube, band after band. Each is read straight into its place in the strip,
 * unless its type or interleave differs from the cube's. */
#include "workers/formats/folder.h"
#include "workers/formats/readers.h"

#include <inttypes.h>
#include <omp.h>
#include <stdatomic.h>
#include <string.h>

struct stack {
    const struct raster *raster;
    struct raster *members;
    int *first_bands;
    int count;
};

static void convert(const struct strip *from, enum sample_type type, void *to) {
    struct strides strides = strip_strides(from);
    int size = sample_size(type);
    for (int64_t line = 0, at = 0; line < from->bands * from->rows; line++)
        for (int64_t x = 0; x < from->width; x++, at++) {
            int64_t index = line / from->rows * strides.band + line % from->rows * strides.y + x * strides.x;
            if (type == from->type)
                memcpy((char *)to + at * size, (const char *)from->data + index * size, (size_t)size);
            else if (type == SAMPLE_F32)
                ((float *)to)[at] = (float)sample_at(from->data, from->type, index);
            else
                ((double *)to)[at] = sample_at(from->data, from->type, index);
        }
}

static bool read_member(const struct stack *stack, int index, int64_t first_row, int64_t rows, char *data,
                        struct error *err) {
    SCOPED struct scope local = {0};
    struct raster *member = &stack->members[index];
    enum sample_type type = stack->raster->type;
    char *to = data + stack->first_bands[index] * rows * member->width * sample_size(type);
    if (member->type == type && member->interleave == INTERLEAVE_BSQ)
        return raster_read(member, first_row, rows, to, err);
    struct strip own = raster_strip(member, rows, NULL);
    if (!(own.data = scope_alloc(&local, (size_t)strip_bytes(&own), 1, err)) ||
        !raster_read(member, first_row, rows, own.data, err))
        return false;
    convert(&own, type, to);
    return true;
}

/* Threads take a member each where there are enough, and otherwise share each member's blocks. */
static bool read_rows(void *context, int64_t first_row, int64_t rows, void *data, struct error *err) {
    const struct stack *stack = context;
    if (stack->count < 2 * omp_get_max_threads() || omp_in_parallel()) {
        for (int i = 0; i < stack->count; i++)
            if (!read_member(stack, i, first_row, rows, data, err))
                return false;
        return true;
    }
    atomic_bool failed = false;
#pragma omp parallel for schedule(dynamic)
    for (int i = 0; i < stack->count; i++) {
        struct error mine;
        if (!failed && !read_member(stack, i, first_row, rows, data, &mine) &&
            !atomic_exchange(&failed, true))
            *err = mine;
    }
    return !failed;
}

static bool check_grid(const struct raster *member, const struct raster *model, struct error *err) {
    const struct file *file = &member->file;
    if (member->width != model->width || member->height != model->height)
        return FAIL(err, ERROR_INPUT, file->field,
                    "%s is %" PRId64 " x %" PRId64 " pixels, but %s is %" PRId64 " x %" PRId64
                    ". Stack rasters of one size; `register` resamples one to another.",
                    file->address, member->width, member->height, model->file.address, model->width,
                    model->height);
    return georeference_agrees(&member->georeference, &model->georeference, model->width, model->height) ||
           FAIL(err, ERROR_INPUT, file->field,
                "%s covers other ground than %s. Stack rasters of one grid; `register` resamples one to "
                "another.",
                file->address, model->file.address);
}

/* The members' type if they share one, and otherwise the least float that holds them all. */
static enum sample_type common_type(const struct raster *members, int count) {
    bool same = true, narrow = true;
    for (int i = 0; i < count; i++) {
        same &= members[i].type == members->type;
        narrow &= members[i].type == SAMPLE_F32 || sample_size(members[i].type) <= 2;
    }
    return same ? members->type : narrow ? SAMPLE_F32 : SAMPLE_F64;
}

static const char *if_same(const char *a, const char *b) {
    return a && b && strcmp(a, b) == 0 ? a : NULL;
}

bool stack_join(struct scope *scope, struct raster *raster, struct raster *members, int count,
                struct error *err) {
    struct stack *stack = SCOPE_NEW(scope, struct stack, 1, err);
    int *first_bands = SCOPE_NEW(scope, int, (size_t)count + 1, err);
    if (!stack || !first_bands)
        return false;
    const struct raster *model = members; /* the first that is placed */
    const struct raster *bare = members;  /* any that is not */
    for (int i = 0; i < count; i++) {
        if (i && !check_grid(&members[i], model, err))
            return false;
        model =
            model->georeference.has_transform || !members[i].georeference.has_transform ? model : &members[i];
        bare = members[i].georeference.has_transform ? bare : &members[i];
        first_bands[i + 1] = first_bands[i] + members[i].bands;
    }
    for (int i = 0; i < count; i++)
        if (!raster_check_way_up(&members[i], bare, err))
            return false;
    *stack = (struct stack){raster, members, first_bands, count};
    *raster = (struct raster){raster->file,
                              members->format,
                              .interleave = INTERLEAVE_BSQ,
                              .block_rows = 1,
                              .georeference = model->georeference,
                              .quantity = members->quantity,
                              .reduced_by = members->reduced_by,
                              .read = read_rows,
                              .context = stack};
    struct band_tables tables;
    if (!raster_set_shape(scope, raster, model->width, model->height, first_bands[count],
                          common_type(members, count), &tables, err))
        return false;
    for (const struct raster *member = members; member < members + count; member++) {
        size_t first = (size_t)first_bands[member - members], bands = (size_t)member->bands;
        memcpy(tables.coding + first, member->coding, bands * sizeof *member->coding);
        memcpy(tables.info + first, member->info, bands * sizeof *member->info);
        raster->is_encoded |= member->is_encoded;
        raster->block_rows = GREATER(raster->block_rows, member->block_rows);
        raster->turned_up |= member->turned_up;
        raster->transposed |= member->transposed;
        raster->quantity = if_same(raster->quantity, member->quantity);
        raster->reduced_by = if_same(raster->reduced_by, member->reduced_by);
        raster->warning = raster->warning ? raster->warning : member->warning;
    }
    return true;
}

/* A single band that has no name takes that of its variable or file. */
static bool name_band(struct scope *scope, struct raster *member, struct error *err) {
    if (member->bands > 1 || member->info->name)
        return true;
    const char *name = member->file.variable ? member->file.variable : file_name(&member->file);
    int length = (int)(member->file.variable ? strlen(name) : (size_t)(name_extension(name) - name));
    struct band_info *info = SCOPE_NEW(scope, struct band_info, 1, err);
    if (!info)
        return false;
    *info = *member->info;
    member->info = info;
    return (info->name = scope_printf(scope, err, "%.*s", length, name));
}

bool stack_open(struct scope *scope, struct raster *raster, struct error *err) {
    const struct file *file = &raster->file;
    struct raster *members = SCOPE_NEW(scope, struct raster, (size_t)file->member_count, err);
    for (int i = 0; members && i < file->member_count; i++) {
        members[i].file = file->members[i];
        members[i].file.scratch = file->scratch;
        members[i].companions = file->member_count - 1;
        if (!raster_open_in_place(scope, &members[i], NULL, err) || !name_band(scope, &members[i], err))
            return false;
    }
    if (!members || !stack_join(scope, raster, members, file->member_count, err))
        return false;
    raster->format = "stack";
    return true;
}
