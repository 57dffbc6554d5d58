#include "workers/processes/common/chip_classes.h"

#include "base/json.h"

#include <stdlib.h>

/* Lists the folders whose names begin with `prefix`, and have no slash after it, up to one past the limit. */
static int list_level(const struct folder *folder, const char *prefix, size_t length, const char **names) {
    int count = 0;
    for (int i = 0; i < folder->subfolder_count && count <= SVM_MAX_CLASSES; i++) {
        const char *name = folder->subfolders[i];
        if (strncmp(name, prefix, length) == 0 && !strchr(name + length, '/'))
            names[count++] = name + length;
    }
    return count;
}

static int by_name(const void *a, const void *b) {
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

/* The class whose name is the first `length` bytes of `part`, or -1. */
static int class_named(const struct legend *legend, const char *part, size_t length) {
    for (int c = 0; c < legend->count; c++)
        if (strncmp(legend->names[c], part, length) == 0 && !legend->names[c][length])
            return c;
    return -1;
}

int chip_class_of(const struct legend *legend, const char *name) {
    int found = -1;
    for (const char *slash; (slash = strchr(name, '/')); name = slash + 1) {
        int named = class_named(legend, name, (size_t)(slash - name));
        found = named < 0 ? found : named;
    }
    return found;
}

static bool check_names(const struct file *source, const struct legend *legend, struct error *err) {
    if (legend->count < 2)
        return FAIL(
            err, ERROR_INPUT, source->field,
            "%s holds only one class, and training needs at least two. Give a folder or archive with a "
            "folder of chips for each class.",
            source->address);
    if (legend->count > SVM_MAX_CLASSES)
        return FAIL(err, ERROR_TOO_LARGE, source->field, "%s has over %d class folders, the limit.",
                    source->address, SVM_MAX_CLASSES);
    int parts = 0;
    for (const char *const *name = legend->names; name < legend->names + legend->count; name++) {
        JSON_SCOPED json_t *text = json_string(*name);
        if (!text || strcmp(*name, CHIP_UNKNOWN) == 0)
            return FAIL(err, ERROR_INPUT, source->field, "The class folder %s %s. Rename it.", *name,
                        text ? "has the name that predictions give to chips of no class"
                             : "has a name that is not UTF-8");
        parts += strcasecmp(*name, "train") == 0 || strcasecmp(*name, "test") == 0;
    }
    return parts < 2 || FAIL(err, ERROR_INPUT, source->field,
                             "%s holds `train` and `test`, not classes. Give one as `chips` and the other as "
                             "`test_chips`.",
                             source->address);
}

bool chip_classes_find(struct scope *scope, const struct chip_set *set, struct chip_classes *classes,
                       struct error *err) {
    const struct folder *folder = &set->folder;
    const char **names = SCOPE_NEW(scope, const char *, SVM_MAX_CLASSES + 1, err), *prefix = "";
    *classes = (struct chip_classes){{0, NULL, names},
                                     SCOPE_NEW(scope, int32_t, folder->count, err),
                                     SCOPE_NEW(scope, int64_t, SVM_MAX_CLASSES, err)};
    if (!names || !classes->labels || !classes->counts)
        return false;
    struct legend *legend = &classes->legend;
    while ((legend->count = list_level(folder, prefix, strlen(prefix), names)) == 1)
        if (!(prefix = scope_printf(scope, err, "%s%s/", prefix, names[0])))
            return false;
    qsort((void *)names, legend->count, sizeof *names, by_name);
    if (!check_names(set->source, legend, err))
        return false;
    for (int i = 0; i < folder->count; i++) {
        const char *rest =
            strncmp(folder->names[i], prefix, strlen(prefix)) ? "" : folder->names[i] + strlen(prefix);
        const char *slash = strchr(rest, '/');
        if (!slash || (classes->labels[i] = class_named(legend, rest, (size_t)(slash - rest))) < 0)
            return FAIL(err, ERROR_INPUT, set->source->field,
                        "%s lies outside the class folders. Move it into one, or remove it.",
                        folder->files[i].address);
        classes->counts[classes->labels[i]]++;
    }
    for (int c = 0; c < legend->count; c++)
        if (!classes->counts[c])
            return FAIL(
                err, ERROR_INPUT, set->source->field,
                "The class %s is empty: its folder holds no JPEG, PNG, TIFF or Phoenix chips. Add some, or "
                "remove the folder.",
                names[c]);
    return true;
}
