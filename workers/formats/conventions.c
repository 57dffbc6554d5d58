/* What a file says about an array through the names, attributes and vectors beside it: the CF conventions,
 * and the habits of GDAL, xarray, EMIT and NEON. */
#include "workers/formats/container.h"
#include "workers/formats/labels.h"
#include "workers/formats/readers.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const double SPACING_TOLERANCE = 0.05; /* pixels */

static const char *const wavelength_names[] = {"wavelength", "wavelengths", "wl", "wvl", NULL};

struct subject {
    struct scope *scope;
    const struct container *container;
    const struct variable *variable;
};

static const char *text_of(const struct subject *subject, const struct variable *variable, const char *name) {
    const char *text = container_attribute(subject->scope, subject->container, variable, name).text;
    return text ? text : "";
}

/* The first of the array's attributes of those names that is a number, or `otherwise`. */
static double number_of(const struct subject *subject, const char *const *names, double otherwise) {
    for (; *names; names++) {
        struct attribute found =
            container_attribute(subject->scope, subject->container, subject->variable, *names);
        char *end = NULL;
        double written = found.text ? strtod(found.text, &end) : 0;
        if (found.count > 0 || (end > found.text && !*end))
            return found.count > 0 ? found.numbers[0] : written;
    }
    return otherwise;
}

/* The axis that a dimension's name stands for, or -1. */
static int axis_named(const char *name) {
    static const char *const words[] = {
        [AXIS_ROW] =
            (" y ydim ny lat latitude row rows nrow nrows line lines nlines height northing downtrack "
             "along alongtrack "),
        [AXIS_COLUMN] = (" x xdim nx lon longitude col cols column columns sample samples pixel pixels width "
                         "ncol ncols nsamples easting crosstrack across acrosstrack "),
        [AXIS_BAND] = (" band bands nband nbands wavelength wavelengths wl wvl channel channels spectral "
                       "lambda time ")};
    /* Its last word that means anything, as in number_of_lines or pixels_per_line, where "per" ends it. */
    int axis = -1;
    for (size_t length; name && *name && strncmp(name, "per_", 4) != 0;
         name += length + (name[length] != 0)) {
        char word[32];
        length = strcspn(name, "_ ");
        (void)snprintf(word, sizeof word, " %.*s ", (int)LESSER(length, 20), name);
        for (int i = 0; i < COUNT_OF(words); i++)
            axis = length && strcasestr(words[i], word) ? i : axis;
    }
    return axis;
}

static const struct variable *find_vector(const struct subject *subject, const char *const *names,
                                          int64_t length) {
    const struct variable *found = NULL;
    for (; !found && *names; names++)
        found = container_find(subject->container, subject->variable, *names, length);
    return found;
}

/* Wavelengths that are listed in an attribute of the array or of the file. */
static const double *listed_wavelengths(const struct subject *subject, int64_t length) {
    for (int i = 0; wavelength_names[i / 2]; i++) {
        struct attribute found = container_attribute(
            subject->scope, subject->container, i % 2 ? NULL : subject->variable, wavelength_names[i / 2]);
        if (found.count == length)
            return found.numbers;
    }
    return NULL;
}

/* The only axis that is as long as a list of wavelengths, or -1. */
static int axis_of_wavelengths(const struct subject *subject) {
    int found = -1;
    for (int i = 0; i < 3; i++) {
        int64_t length = subject->variable->lengths[i];
        if (!find_vector(subject, wavelength_names, length) && !listed_wavelengths(subject, length))
            continue;
        if (found >= 0)
            return -1;
        found = i;
    }
    return found;
}

bool conventions_order(struct scope *scope, const struct container *container,
                       const struct variable *variable, const char *names[3], struct array *array) {
    int places[3] = {-1, -1, -1}; /* by enum axis; -2 where two axes claim it */
    for (int i = 3 - variable->rank; container->axis_name && i < 3; i++) {
        int axis = axis_named(names[i] = container->axis_name(scope, container, variable, i));
        if (axis >= 0)
            places[axis] = places[axis] == -1 ? i : -2;
    }
    int row = places[AXIS_ROW], column = places[AXIS_COLUMN];
    bool has_both = row >= 0 && column >= 0;
    int band = variable->rank < 3       ? 0
               : has_both               ? 3 - row - column
               : places[AXIS_BAND] >= 0 ? places[AXIS_BAND]
                                        : axis_of_wavelengths(&(struct subject){scope, container, variable});
    if (band < 0)
        return false;
    bool turned = has_both && column < row;
    array_order(array, turned ? 2 - band : band, turned);
    return true;
}

static struct band_coding packing_of(const struct subject *subject) {
    return (struct band_coding){number_of(subject, (const char *[]){"scale_factor", NULL}, 1),
                                number_of(subject, (const char *[]){"add_offset", NULL}, 0), NAN};
}

/* Leaves *values as it is where there is no such vector. */
static bool read_vector(const struct subject *subject, const struct variable *vector, const double **values,
                        struct error *err) {
    if (!vector)
        return true;
    struct band_coding packing = packing_of(&(struct subject){subject->scope, subject->container, vector});
    double *own = container_read_vector(subject->scope, subject->container, vector, err);
    for (int64_t i = 0; own && i < vector->lengths[1] * vector->lengths[2]; i++)
        own[i] = own[i] * packing.scale + packing.offset;
    *values = own;
    return own;
}

static bool describe_bands(const struct subject *subject, const char *dimension, const struct raster *raster,
                           struct band_info *info, struct error *err) {
    const struct variable *listing = find_vector(subject, wavelength_names, raster->bands);
    const struct variable *coordinate =
        container_find(subject->container, subject->variable, dimension, raster->bands);
    const char *unit = coordinate ? text_of(subject, coordinate, "units") : "";
    if (!listing && *unit && !strstr(unit, "second")) /* "microseconds since 2020" begins as a length does */
        listing = coordinate;
    const double *wavelengths = listed_wavelengths(subject, raster->bands), *good = NULL;
    if (!read_vector(subject, listing, &wavelengths, err) ||
        !read_vector(subject,
                     find_vector(subject, (const char *[]){"bbl", "good_wavelengths", NULL}, raster->bands),
                     &good, err))
        return false;
    double only = raster->bands == 1 ? number_of(subject, wavelength_names, NAN) : NAN;
    for (int band = 0; band < raster->bands; band++)
        info[band] =
            (struct band_info){NULL, wavelengths ? wavelengths[band] : only, good && good[band] == 0};
    wavelengths_convert(info, raster->bands,
                        listing ? text_of(subject, listing, "units")
                                : text_of(subject, subject->variable, "wavelength_units"));
    return true;
}

static void describe_coding(const struct subject *subject, struct raster *raster,
                            struct band_coding *coding) {
    double nodata = number_of(
        subject, (const char *[]){"_FillValue", "missing_value", "Data_Ignore_Value", "nodata", NULL}, NAN);
    /* Classic netCDF has only signed integers, and marks those that stand for unsigned ones. */
    bool is_signed = raster->type == SAMPLE_I8 || raster->type == SAMPLE_I16 || raster->type == SAMPLE_I32;
    if (is_signed && strcasecmp(text_of(subject, subject->variable, "_Unsigned"), "true") == 0) {
        raster->type = raster->stored_type = raster->type == SAMPLE_I8    ? SAMPLE_U8
                                             : raster->type == SAMPLE_I16 ? SAMPLE_U16
                                                                          : SAMPLE_U32;
        nodata += nodata < 0 ? exp2(8 * sample_size(raster->type)) : 0;
    }
    coding[0] = packing_of(subject);
    coding[0].nodata = raster_nodata(nodata, raster->type);
    for (int band = 1; band < raster->bands; band++)
        coding[band] = coding[0];
}

static bool describe_classes(const struct subject *subject, struct raster *raster, struct error *err) {
    struct attribute values =
        container_attribute(subject->scope, subject->container, subject->variable, "flag_values");
    const char *meanings = text_of(subject, subject->variable, "flag_meanings");
    const char **names = NULL;
    for (int64_t i = 0; i < values.count && *(meanings += strspn(meanings, " ")); i++) {
        int length = (int)strcspn(meanings, " ");
        if (values.numbers[i] >= 0 && values.numbers[i] <= LABEL_MAX) {
            int number = (int)values.numbers[i];
            if ((!names && !(names = SCOPE_NEW(subject->scope, const char *, LABEL_MAX + 1, err))) ||
                !(names[number] = scope_printf(subject->scope, err, "%.*s", length, meanings)))
                return false;
            raster->class_name_count = GREATER(raster->class_name_count, number + 1);
        }
        meanings += length;
    }
    raster->class_names = names;
    return true;
}

struct spacing {
    const struct variable *vector; /* or NULL */
    double edge, step;             /* of the first pixel as stored; the step is 0 unless it is regular */
};

static bool read_spacing(const struct subject *subject, const char *dimension, int64_t length,
                         struct spacing *spacing, struct error *err) {
    SCOPED struct scope local = {0};
    const double *centres = NULL;
    *spacing =
        (struct spacing){.vector = container_find(subject->container, subject->variable, dimension, length)};
    if (!read_vector(&(struct subject){&local, subject->container, subject->variable}, spacing->vector,
                     &centres, err))
        return false;
    if (!centres || length < 2)
        return true;
    double step = (centres[length - 1] - centres[0]) / (double)(length - 1);
    bool regular = isfinite(step);
    for (int64_t i = 0; regular && i < length; i++) {
        double rounding = spacing->vector->type == SAMPLE_F32 ? fabs(centres[i]) * 0x1p-23 : 0;
        regular =
            fabs(centres[i] - centres[0] - (double)i * step) <= SPACING_TOLERANCE * fabs(step) + rounding;
    }
    if (regular)
        *spacing = (struct spacing){spacing->vector, centres[0] - step / 2, step};
    return true;
}

/* WKT, or NULL. Nothing but WKT is taken, since other forms of a CRS can name files. */
static const char *stated_crs(const struct subject *subject) {
    const char *name = text_of(subject, subject->variable, "grid_mapping");
    const struct variable *mapping =
        container_find(subject->container, subject->variable, *name ? name : "spatial_ref", 0);
    const char *wkt = mapping ? text_of(subject, mapping, "crs_wkt") : "";
    wkt = mapping && !*wkt ? text_of(subject, mapping, "spatial_ref") : wkt;
    return *wkt ? wkt : NULL;
}

/* A rotated pole's grid has plain "degrees", and a name such as rlat. */
static bool is_latitude(const struct subject *subject, const struct variable *vector) {
    const char *unit = text_of(subject, vector, "units");
    return (strncmp(unit, "degree", 6) == 0 && strpbrk(unit, "nN")) ||
           strcmp(text_of(subject, vector, "standard_name"), "latitude") == 0 ||
           strncasecmp(variable_short_name(vector), "lat", 3) == 0;
}

/* Coordinates place a raster only if they are on the ground: xarray's users often just count the pixels. */
static bool describe_place(const struct subject *subject, const char *const dimensions[3],
                           struct array *array, struct raster *raster, struct error *err) {
    struct spacing x, y;
    if (!read_spacing(subject, dimensions[AXIS_COLUMN], raster->width, &x, err) ||
        !read_spacing(subject, dimensions[AXIS_ROW], raster->height, &y, err))
        return false;
    bool by_gdal = *text_of(subject, NULL, "GDAL");
    if (x.step == 0 || y.step == 0) {
        /* Even with no coordinates, GDAL writes the bottom row first. */
        array->upside_down = y.step == 0 && by_gdal;
        return true;
    }
    const char *crs = stated_crs(subject), *unit = text_of(subject, y.vector, "units");
    bool latitudes = is_latitude(subject, y.vector);
    if (!crs && !latitudes && strncmp(text_of(subject, y.vector, "standard_name"), "projection_", 11) != 0)
        return true;
    array->upside_down = y.step > 0;
    raster->turned_up = array->upside_down && !by_gdal;
    double far = y.edge + y.step * (double)raster->height, top = fmax(y.edge, far);
    /* GDAL calls any coordinates latitude and longitude where it has no CRS. */
    if (!crs && latitudes && fmax(fabs(y.edge), fabs(far)) <= 90 + fabs(y.step))
        crs = georeference_wgs84();
    double scale = strcmp(unit, "km") == 0 && !(crs && strcasestr(crs, "kilomet")) ? 1000 : 1;
    raster->georeference = (struct georeference){
        true, {x.edge * scale, x.step * scale, 0, top * scale, 0, -fabs(y.step) * scale}, crs};
    return true;
}

bool conventions_describe(struct scope *scope, const struct container *container,
                          const struct variable *variable, const char *const names[3], struct array *array,
                          struct raster *raster, const struct band_tables *tables, struct error *err) {
    const struct subject subject = {scope, container, variable};
    const char *dimensions[3] = {0}; /* by enum axis */
    for (int i = 0; i < 3; i++)
        dimensions[array->axes[i]] = names[i];
    enum axis slower = array->axes[array->axes[0] == AXIS_BAND];
    raster->transposed = slower == AXIS_COLUMN && !container->matlab;
    describe_coding(&subject, raster, tables->coding);
    return describe_bands(&subject, dimensions[AXIS_BAND], raster, tables->info, err) &&
           describe_classes(&subject, raster, err) &&
           describe_place(&subject, dimensions, array, raster, err);
}
