/* Files of named arrays: MATLAB's, HDF5 and netCDF. Each format lists its variables and reads them; which
 * one is the raster, and what its axes mean, is decided once for all of them. */
#pragma once
#include "workers/formats/array.h"

enum { CONTAINER_MAX_VARIABLES = 10000, ATTRIBUTE_MAX_BYTES = 1 << 20 };

struct variable {
    const char *name; /* with its groups, as in "location/lat" */
    /* Whether it is a real array of at most three axes, after any first ones of length 1. Any other variable
     * has only its name and attributes. */
    bool numeric;
    enum sample_type type;
    int rank;
    int64_t lengths[3]; /* the slowest axis first, after 1s for those that it lacks */
    void *own;          /* the format's */
    /* For one that is not read but may be the image: why not, as in "is complex", and its size. */
    const char *obstacle;
    double unread_samples;
};

/* Either may be NULL. */
struct attribute {
    const char *text;
    const double *numbers;
    int64_t count;
};

struct container {
    const struct file *file;
    const char *format;
    bool matlab; /* axes are stored in reverse */
    struct variable *variables;
    int count;
    /* Makes the samples readable until the scope closes. They may be stored as another type. */
    bool (*open)(struct scope *scope, const struct container *container, const struct variable *variable,
                 struct array_source *source, enum sample_type *type, struct error *err);
    /* Of the file itself where `variable` is NULL. One that is absent or unreadable is empty. May be NULL. */
    struct attribute (*attribute)(struct scope *scope, const struct container *container,
                                  const struct variable *variable, const char *name);
    /* The name of the dimension of an axis, or NULL. May be NULL. */
    const char *(*axis_name)(struct scope *scope, const struct container *container,
                             const struct variable *variable, int axis);
    void *own;
};

/* Each opens `file` until the scope closes, and lists its variables. */
bool mat5_open(struct scope *scope, struct container *container, struct error *err);
bool hdf5_open(struct scope *scope, struct container *container, struct error *err);
bool netcdf_open(struct scope *scope, struct container *container, struct error *err);

/* Adds a variable that is not numeric. Refuses one too many. */
struct variable *container_add(struct scope *scope, struct container *container, const char *name,
                               size_t name_length, struct error *err);

/* Makes a variable numeric, if its axes allow. */
void variable_set_shape(struct variable *variable, enum sample_type type, int rank, const int64_t *lengths);

/* Notes why an array is not read, unless it is too thin to be an image. */
void variable_set_obstacle(struct variable *variable, const char *obstacle, int rank, const int64_t *lengths);

/* The part of a name after its groups. */
const char *variable_short_name(const struct variable *variable);

/* The variable of that short name, in any letter case, that lies nearest to `near`, which may be NULL. With a
 * `length`, only a vector of so many values counts. Returns NULL where there is none. */
const struct variable *container_find(const struct container *container, const struct variable *near,
                                      const char *name, int64_t length);

/* The values of a vector. */
double *container_read_vector(struct scope *scope, const struct container *container,
                              const struct variable *vector, struct error *err);

struct attribute container_attribute(struct scope *scope, const struct container *container,
                                     const struct variable *variable, const char *name);

/* In conventions.c: what CF and the makers of hyperspectral products put beside an array. */

/* Fills `names` with those of the variable's axes, and sets the order of `array` by them or by the
 * wavelengths. Returns whether they tell. */
bool conventions_order(struct scope *scope, const struct container *container,
                       const struct variable *variable, const char *names[3], struct array *array);

/* Sets what the file says of the raster's bands, classes and place, and whether it is upside down. */
bool conventions_describe(struct scope *scope, const struct container *container,
                          const struct variable *variable, const char *const names[3], struct array *array,
                          struct raster *raster, const struct band_tables *tables, struct error *err);
