/* Finds the raster among a container's variables, and works out which of its axes is which. */
#include "workers/formats/container.h"
#include "workers/formats/folder.h"
#include "workers/formats/readers.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { FEW_BANDS = 16 };
enum fitness { UNFIT, ANY_RASTER, SOUGHT };

struct search {
    struct container container;
    const struct raster *image; /* whose labels or mask are sought, or NULL */
    enum band_place place;      /* as the request states it */
    int64_t rows, columns;      /* MATLAB's nRow and nCol, or 0 */
};

static bool read_side(const struct container *container, const char *name, int64_t *side, struct error *err) {
    SCOPED struct scope local = {0};
    const struct variable *number = container->matlab ? container_find(container, NULL, name, 1) : NULL;
    const double *value = number ? container_read_vector(&local, container, number, err) : NULL;
    *side = value && *value >= 1 && *value <= RASTER_MAX_SIDE ? (int64_t)*value : 0;
    return value || !number;
}

/* For a matrix that lists the nRow x nCol pixels, the axis that counts them; otherwise 0. */
static int pixel_axis(const struct search *search, const struct variable *variable) {
    int64_t pixels = search->rows * search->columns;
    return variable->lengths[0] != 1        ? 0
           : variable->lengths[1] == pixels ? 1
           : variable->lengths[2] == pixels ? 2
                                            : 0;
}

/* The lengths of the raster's three axes, as stored. */
static void stored_lengths(const struct search *search, const struct variable *variable, int64_t lengths[3]) {
    int axis = pixel_axis(search, variable);
    memcpy(lengths, variable->lengths, sizeof variable->lengths);
    if (!axis)
        return;
    lengths[axis == 1 ? 2 : 0] = variable->lengths[3 - axis];
    lengths[axis - 1] = search->columns;
    lengths[axis] = search->rows;
}

static bool holds_coordinates(const struct variable *variable) {
    static const char *const names[] = {"lat", "lon", "latitude", "longitude"};
    const char *name = variable_short_name(variable), *ending = strrchr(name, '_');
    bool holds = ending && (strcmp(ending, "_bnds") == 0 || strcmp(ending, "_bounds") == 0);
    for (int i = 0; i < COUNT_OF(names); i++)
        holds |= strcasecmp(name, names[i]) == 0;
    return holds;
}

static enum fitness fitness_of_name(const struct variable *variable, const char *wanted) {
    return strcmp(variable->name, wanted + (*wanted == '/')) == 0 ? SOUGHT
           : strcmp(variable_short_name(variable), wanted) == 0   ? ANY_RASTER
                                                                  : UNFIT;
}

static enum fitness fitness(const struct search *search, const struct variable *variable) {
    const char *wanted = search->container.file->variable;
    if (!variable->numeric)
        return UNFIT;
    if (wanted)
        return fitness_of_name(variable, wanted);
    int64_t lengths[3], sides[3] = {1, 1, 1};
    int count = 0;
    stored_lengths(search, variable, lengths);
    for (int i = 0; i < 3; i++)
        if (lengths[i] > 1)
            sides[count++] = lengths[i];
    if (holds_coordinates(variable) || (count < 2 && variable->rank < 3))
        return UNFIT;
    const struct raster *image = search->image;
    if (!image)
        return count == 3 || (variable->rank == 3 && lengths[search->container.matlab ? 0 : 2] > 1 &&
                              (search->container.matlab || count == 1))
                   ? SOUGHT
                   : ANY_RASTER;
    bool turned = search->container.matlab;
    return count < 3 && sides[turned] == image->height && sides[!turned] == image->width ? SOUGHT
                                                                                         : ANY_RASTER;
}

struct text {
    char text[400];
    int used;
};

/* Appends "name (4 x 5 x 6)", with the axes in the order that the file's user sees. */
static void describe(const struct container *container, const struct variable *variable, struct text *list) {
    char shape[80] = "1";
    for (int i = 0, used = 0; i < variable->rank; i++)
        used += snprintf(shape + used, sizeof shape - (size_t)used, "%s%" PRId64, i ? " x " : "",
                         variable->lengths[container->matlab ? 2 - i : 3 - variable->rank + i]);
    if (list->used < (int)sizeof list->text)
        list->used += snprintf(list->text + list->used, sizeof list->text - (size_t)list->used, "%s%s (%s)",
                               list->used ? ", " : "", variable->name, shape);
}

/* Fills `chosen` with the variables that fit best, and returns how many. */
static int find_best(const struct search *search, const struct variable **chosen, enum fitness *best) {
    int count = 0;
    for (int i = 0; i < search->container.count; i++) {
        const struct variable *variable = &search->container.variables[i];
        enum fitness own = fitness(search, variable);
        if (own > *best)
            count = 0;
        *best = GREATER(*best, own);
        if (own == *best && variable->numeric)
            chosen[count++] = variable;
    }
    return count;
}

/* The largest variable that could be the raster but is not read, or NULL. */
static const struct variable *find_unread(const struct container *container) {
    const char *wanted = container->file->variable;
    const struct variable *largest = NULL;
    for (int i = 0; i < container->count; i++) {
        const struct variable *variable = &container->variables[i];
        if (variable->unread_samples > (largest ? largest->unread_samples : 0) &&
            (wanted ? fitness_of_name(variable, wanted) != UNFIT : !holds_coordinates(variable)))
            largest = variable;
    }
    return largest;
}

/* A matrix beside a larger array that is not read is as likely to be its labels or mask as the image. */
static bool check_matrix(const struct container *container, const struct variable *matrix,
                         struct error *err) {
    const struct variable *unread = find_unread(container);
    return !unread || unread->unread_samples < (double)matrix->lengths[1] * (double)matrix->lengths[2] ||
           FAIL(err, ERROR_INPUT, container->file->field,
                "In %s, %.100s %s, and is not read. Save the image as a real array of its own, of rows x "
                "columns "
                "or rows x columns x bands. If %.100s is the image, add #%.100s to the address.",
                container->file->address, unread->name, unread->obstacle, matrix->name, matrix->name);
}

static bool refuse_choice(const struct container *container, const struct variable *const *chosen, int count,
                          enum fitness best, struct error *err) {
    const struct file *file = container->file;
    struct text list = {"none", 0};
    for (int i = 0; i < count; i++)
        describe(container, chosen[i], &list);
    if (best != UNFIT)
        return FAIL(err, ERROR_INPUT, file->field, "%s holds several rasters: %s. Pick one, as in %s#%s.",
                    file->address, list.text, file->address, chosen[0]->name);
    const struct variable *unread = find_unread(container);
    char cause[200] = "";
    if (unread)
        (void)snprintf(cause, sizeof cause, " %.100s %s, and is not read.", unread->name, unread->obstacle);
    return FAIL(
        err, ERROR_INPUT, file->field,
        "%s has no real array of rows x columns or rows x columns x bands%s%s. Its real arrays are: %s.%s",
        file->address, file->variable ? " named " : "", file->variable ? file->variable : "", list.text,
        cause);
}

/* Where nothing but the lengths can tell: bands are what is left beside a square, or an end that is short. */
static enum band_place guess_place(const int64_t lengths[3]) {
    if (lengths[0] == 1 || lengths[2] == 1)
        return lengths[2] == 1 || lengths[1] == 1 ? BANDS_LAST : BANDS_FIRST;
    if (lengths[0] != lengths[2] && (lengths[1] == lengths[0] || lengths[1] == lengths[2]))
        return lengths[1] == lengths[0] ? BANDS_LAST : BANDS_FIRST;
    for (int end = 0; end <= 2; end += 2)
        if (lengths[end] <= FEW_BANDS && 2 * lengths[end] <= LESSER(lengths[1], lengths[2 - end]))
            return end ? BANDS_LAST : BANDS_FIRST;
    return BANDS_UNSTATED;
}

static bool guess_order(struct scope *scope, const struct container *container,
                        const struct variable *variable, struct array *array, const char **warning,
                        struct error *err) {
    const struct file *file = container->file;
    enum band_place place = guess_place(variable->lengths);
    struct text shape = {0};
    describe(container, variable, &shape);
    if (place == BANDS_UNSTATED)
        return FAIL(err, ERROR_INPUT, file->field,
                    "In %s, nothing says which axis of %s holds the bands. Give it as %s#%s:bands_first, or "
                    "with :bands_middle or :bands_last.",
                    file->address, shape.text, file->address, variable->name);
    array_order(array, place, false);
    return variable->lengths[place] == 1 ||
           (*warning =
                scope_printf(scope, err,
                             "In %s, nothing says which axis of %s holds the bands; it was taken to be "
                             "the %s. To choose, add #%s:bands_first or #%s:bands_last to the address.",
                             file->address, shape.text, place == BANDS_FIRST ? "first" : "last",
                             variable->name, variable->name));
}

static bool order_axes(struct scope *scope, const struct search *search, const struct variable *variable,
                       const char *names[3], struct array *array, const char **warning, struct error *err) {
    const struct container *container = &search->container;
    bool is_cube = variable->rank == 3, is_stated = is_cube && search->place != BANDS_UNSTATED;
    array->flat = pixel_axis(search, variable);
    if (container->matlab) {
        array_order(array,
                    is_stated                           ? search->place
                    : pixel_axis(search, variable) == 1 ? BANDS_FIRST
                                                        : BANDS_LAST,
                    true);
        return true;
    }
    if (conventions_order(scope, container, variable, names, array) &&
        (!is_stated || array->axes[search->place] == AXIS_BAND))
        return true;
    array_order(array, is_stated ? search->place : BANDS_FIRST, false);
    return is_stated || !is_cube || guess_order(scope, container, variable, array, warning, err);
}

static bool open_variable(struct scope *scope, const struct search *search, const struct variable *variable,
                          struct raster *raster, struct error *err) {
    const struct container *container = &search->container;
    const char *names[3] = {0};
    struct array array = {0};
    struct band_tables tables;
    enum sample_type type = variable->type;
    int64_t lengths[3];
    stored_lengths(search, variable, lengths);
    if (!order_axes(scope, search, variable, names, &array, &raster->warning, err) ||
        !container->open(scope, container, variable, &array.source, &type, err) ||
        !array_set_shape(scope, raster, &array, lengths, type, &tables, err))
        return false;
    raster->format = container->format;
    if (variable->type == SAMPLE_F32 || variable->type == SAMPLE_F64)
        raster->stored_type =
            variable->type; /* MATLAB saves whole numbers in the least type that holds them */
    return conventions_describe(scope, container, variable, names, &array, raster, &tables, err) &&
           array_attach(scope, raster, &array, err);
}

/* GDAL writes a netCDF variable for each band: Band1, Band2 and so on. Returns the number, or 0. */
static long band_number(const struct variable *variable) {
    char *end = NULL;
    long number = strncmp(variable->name, "Band", 4) == 0 ? strtol(variable->name + 4, &end, 10) : 0;
    return number > 0 && !*end ? number : 0;
}

static int by_band_number(const void *a, const void *b) {
    long first = band_number(*(const struct variable *const *)a);
    long second = band_number(*(const struct variable *const *)b);
    return (first > second) - (first < second);
}

static bool are_bands(const struct variable **chosen, int count) {
    qsort((void *)chosen, (size_t)count, sizeof *chosen, by_band_number);
    bool are = true;
    for (int i = 0; i < count; i++)
        are &= band_number(chosen[i]) == i + 1 && chosen[i]->rank == 2;
    return are;
}

static bool open_bands(struct scope *scope, const struct search *search, const struct variable *const *chosen,
                       int count, struct raster *raster, struct error *err) {
    struct raster *members = SCOPE_NEW(scope, struct raster, (size_t)count, err);
    for (int i = 0; members && i < count; i++) {
        members[i].file = raster->file;
        members[i].companions = (raster->companions + 1) * count - 1;
        if (!open_variable(scope, search, chosen[i], &members[i], err))
            return false;
    }
    return members && stack_join(scope, raster, members, count, err) && blocks_check_expansion(raster, err);
}

/* MATLAB 7.3 is HDF5 behind MATLAB's header. */
static bool open_container(struct scope *scope, struct container *container, enum format format,
                           struct error *err) {
    char header[128] = "";
    container->matlab = format == FORMAT_MAT;
    if (container->matlab)
        (void)file_read_start(container->file, header, sizeof header);
    if (format == FORMAT_HDF5 || memcmp(header + 124, "\0\2IM", 4) == 0 ||
        memcmp(header + 124, "\2\0MI", 4) == 0)
        return hdf5_open(scope, container, err);
    return (container->matlab ? mat5_open : netcdf_open)(scope, container, err);
}

bool variables_open(struct scope *scope, struct raster *raster, enum format format, enum band_place place,
                    const struct raster *image, struct error *err) {
    struct search *search = SCOPE_NEW(scope, struct search, 1, err);
    if (!search)
        return false;
    *search = (struct search){{.file = &raster->file}, image, .place = place};
    const struct container *container = &search->container;
    if (!open_container(scope, &search->container, format, err) ||
        !read_side(container, "nRow", &search->rows, err) ||
        !read_side(container, "nCol", &search->columns, err))
        return false;
    const struct variable **chosen = SCOPE_NEW(scope, const struct variable *, (size_t)container->count, err);
    if (!chosen)
        return false;
    enum fitness best = UNFIT;
    int count = find_best(search, chosen, &best);
    bool by_default = best == ANY_RASTER && count == 1 && !image && !raster->file.variable;
    if (by_default && !check_matrix(container, chosen[0], err))
        return false;
    if (best != UNFIT && count == 1)
        return open_variable(scope, search, chosen[0], raster, err);
    if (best != UNFIT && !container->matlab && are_bands(chosen, count))
        return open_bands(scope, search, chosen, count, raster, err);
    return refuse_choice(container, chosen, count, best, err);
}
