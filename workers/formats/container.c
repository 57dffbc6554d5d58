/* The list of a container's variables. */
#include "workers/formats/container.h"

#include <string.h>

enum { NAME_MAX_BYTES = 1024 };

struct variable *container_add(struct scope *scope, struct container *container, const char *name,
                               size_t name_length, struct error *err) {
    if (container->count == CONTAINER_MAX_VARIABLES)
        return FAIL_NULL(err, ERROR_TOO_LARGE, container->file->field,
                         "%s has more than %d variables. Save the raster in a file of its own.",
                         container->file->address, CONTAINER_MAX_VARIABLES);
    if (!container->variables &&
        !(container->variables = SCOPE_NEW(scope, struct variable, CONTAINER_MAX_VARIABLES, err)))
        return NULL;
    struct variable *variable = &container->variables[container->count];
    if (!(variable->name = scope_printf(scope, err, "%.*s", (int)LESSER(name_length, NAME_MAX_BYTES), name)))
        return NULL;
    container->count++;
    return variable;
}

void variable_set_obstacle(struct variable *variable, const char *obstacle, int rank,
                           const int64_t *lengths) {
    int sides = 0;
    double samples = 1;
    for (int i = 0; i < rank; i++) {
        sides += lengths[i] > 1;
        samples *= (double)lengths[i];
    }
    variable->obstacle = obstacle;
    variable->unread_samples = sides >= 2 ? samples : 0;
}

void variable_set_shape(struct variable *variable, enum sample_type type, int rank, const int64_t *lengths) {
    for (; rank > 3 && *lengths == 1; rank--)
        lengths++;
    if (rank > 3) {
        variable_set_obstacle(variable, "has more than three axes", rank, lengths);
        return;
    }
    variable->numeric = true;
    variable->type = type;
    variable->rank = rank;
    for (int i = 0; i < 3; i++) {
        variable->lengths[i] = i < 3 - rank ? 1 : lengths[i - (3 - rank)];
        variable->numeric &= variable->lengths[i] > 0;
    }
}

const char *variable_short_name(const struct variable *variable) {
    const char *slash = strrchr(variable->name, '/');
    return slash ? slash + 1 : variable->name;
}

static bool is_vector(const struct variable *variable, int64_t length) {
    const int64_t *lengths = variable->lengths;
    return variable->numeric && lengths[0] == 1 && LESSER(lengths[1], lengths[2]) == 1 &&
           GREATER(lengths[1], lengths[2]) == length;
}

/* Twice the number of groups that the two share, and one more if those are all of the first's. */
static int nearness(const struct variable *variable, const struct variable *near) {
    int shared = 0;
    const char *at = variable->name;
    for (const char *other = near ? near->name : ""; *at && *at == *other; at++, other++)
        shared += *at == '/';
    return 2 * shared + !strchr(at, '/');
}

const struct variable *container_find(const struct container *container, const struct variable *near,
                                      const char *name, int64_t length) {
    const struct variable *best = NULL;
    for (int i = 0; name && i < container->count; i++) {
        const struct variable *variable = &container->variables[i];
        if (strcasecmp(variable_short_name(variable), name) == 0 &&
            (!length || is_vector(variable, length)) &&
            (!best || nearness(variable, near) > nearness(best, near)))
            best = variable;
    }
    return best;
}

double *container_read_vector(struct scope *scope, const struct container *container,
                              const struct variable *vector, struct error *err) {
    SCOPED struct scope local = {0};
    const int64_t *lengths = vector->lengths;
    int64_t count = lengths[1] * lengths[2];
    struct array_source source = {0};
    enum sample_type type = vector->type;
    double *values = SCOPE_NEW(scope, double, (size_t)count, err);
    void *samples = values ? SCOPE_NEW(&local, double, (size_t)count, err) : NULL;
    if (!samples || !container->open(&local, container, vector, &source, &type, err) ||
        !array_read(container->file, &source, lengths, sample_size(type),
                    &(struct slab){.count = {1, lengths[1], lengths[2]}}, samples, err))
        return NULL;
    for (int64_t i = 0; i < count; i++)
        values[i] = sample_at(samples, type, i);
    return values;
}

struct attribute container_attribute(struct scope *scope, const struct container *container,
                                     const struct variable *variable, const char *name) {
    return container->attribute ? container->attribute(scope, container, variable, name)
                                : (struct attribute){0};
}
