/* Finds a scene's MTL and its band files. Names that come from the MTL are only compared with a listing. */
#include "workers/formats/landsat.h"

#include "base/common.h"

#include <stdio.h>
#include <string.h>
#include <strings.h>

/* In order of preference. */
static const char *const mtl_extensions[] = {".txt", ".xml", ".json"};

static const char *base_name(const char *name) {
    const char *slash = strrchr(name, '/');
    return slash ? slash + 1 : name;
}

/* An index into mtl_extensions, or -1. */
static int form_of(const char *name) {
    const char *dot = strrchr(base_name(name), '.');
    for (int form = 0; dot && form < COUNT_OF(mtl_extensions); form++)
        if (strcasecmp(dot, mtl_extensions[form]) == 0)
            return form;
    return -1;
}

/* The length of what comes before "MTL" in an MTL file's name, which is the same for all forms of a scene;
 * -1 for any other file. */
static int scene_name_length(const char *name) {
    const char *last = NULL;
    for (const char *at = base_name(name); (at = strcasestr(at, "MTL")); at++)
        last = at;
    return last && form_of(name) >= 0 && !strcasestr(last, ".aux.") ? (int)(last - name) : -1;
}

/* Lower is better. "_MTL.xml" comes before "_MTLold.txt" and "_MTL (1).txt". */
static int rank_of(const char *name) {
    return (int)(strrchr(name, '.') - name) * COUNT_OF(mtl_extensions) + form_of(name);
}

bool landsat_may_be_mtl(const struct file *file) {
    return form_of(file->address) >= 0;
}

bool landsat_folder_has_mtl(const struct file *file) {
    SCOPED struct scope local = {0};
    struct folder folder;
    struct error ignored;
    bool listed = folder_list(&local, file, &folder, &ignored), found = false;
    for (int i = 0; listed && i < folder.count; i++)
        found |= scene_name_length(folder.names[i]) >= 0;
    return found;
}

static bool find_mtl(const struct file *file, const struct folder *folder, int *found, struct error *err) {
    *found = -1;
    for (int i = 0; i < folder->count; i++) {
        const char *name = folder->names[i], *best = *found < 0 ? name : folder->names[*found];
        int length = scene_name_length(name);
        if (length < 0)
            continue;
        if (length != scene_name_length(best) || strncasecmp(name, best, (size_t)length) != 0)
            return FAIL(err, ERROR_INPUT, file->field,
                        "%s holds several scenes, such as %s and %s. Name the MTL file of one.",
                        file->address, best, name);
        if (rank_of(name) <= rank_of(best))
            *found = i;
    }
    return *found >= 0 || FAIL(err, ERROR_INPUT, file->field,
                               "%s holds no Landsat MTL file (*_MTL.txt, .xml or .json). Add it, or name one "
                               "raster and give `gain` and `offset`.",
                               file->address);
}

/* A Level-2 MTL also describes its Level-1 parent, under the same keys. */
static bool check_level(const struct mtl *mtl, struct error *err) {
    for (const struct mtl_entry *entry = mtl->entries; entry < mtl->entries + mtl->count; entry++)
        if ((strcmp(entry->key, "PROCESSING_LEVEL") == 0 || strcmp(entry->key, "DATA_TYPE") == 0) &&
            strncmp(entry->value, "L2", 2) == 0)
            return FAIL(
                err, ERROR_INPUT, mtl->file.field,
                "%s is a Level-2 product (%.8s), which is already calibrated. Use the Level-1 product "
                "of the scene; or, only to scale a Level-2 band, name its file and give `gain` and `offset`.",
                mtl->file.address, entry->value);
    return true;
}

/* Finds the file of that name in the MTL's own folder; failing that, the one whose name differs only in case.
 */
static bool find_beside(const struct folder *folder, const char *mtl_name, struct scene_band *band,
                        struct error *err) {
    size_t prefix = (size_t)(base_name(mtl_name) - mtl_name);
    const struct file *rival = NULL;
    for (int i = 0; i < folder->count; i++) {
        const char *name = folder->names[i];
        if (strncmp(name, mtl_name, prefix) != 0 || strcasecmp(name + prefix, band->file_name) != 0)
            continue;
        rival = band->file;
        band->file = &folder->files[i];
        if (strcmp(name + prefix, band->file_name) == 0)
            return true;
    }
    return !rival || FAIL(err, ERROR_INPUT, rival->field, "Band %s could be %s or %s. Remove the wrong one.",
                          band->band->id, rival->address, band->file->address);
}

/* NULL for a band that the product lacks. MSS products list a lost band, and mark it as missing. */
static const char *band_file_name(const struct mtl *mtl, const struct landsat_band *band) {
    char key[64];
    (void)snprintf(key, sizeof key, "PRESENT_BAND_%s", band->id);
    const char *present = mtl_text(mtl, key);
    if (present && (*present == 'M' || *present == 'N'))
        return NULL;
    (void)snprintf(key, sizeof key, "FILE_NAME_BAND_%s", band->id);
    const char *name = mtl_text(mtl, key);
    (void)snprintf(key, sizeof key, "BAND%s_FILE_NAME", band->old_id);
    return name ? name : mtl_text(mtl, key);
}

static bool list_bands(struct landsat_scene *scene, const struct folder *folder, const char *mtl_name,
                       struct error *err) {
    const struct file *file = &scene->mtl.file;
    const struct landsat_sensor *sensor = landsat_sensor_find(scene->spacecraft, scene->sensor);
    if (!sensor)
        return FAIL(
            err, ERROR_INPUT, file->field,
            "%s is from the sensor \"%.40s\" on \"%.40s\", which is not one of Landsat 1 to 9's. Name a "
            "band file and give `gain` and `offset`.",
            file->address, scene->sensor, scene->spacecraft);
    for (const struct landsat_band *band = sensor->bands; band->id; band++) {
        const char *name = band_file_name(&scene->mtl, band);
        if (!name)
            continue;
        scene->bands[scene->band_count] = (struct scene_band){band, name, NULL};
        if (!find_beside(folder, mtl_name, &scene->bands[scene->band_count++], err))
            return false;
    }
    return scene->band_count > 0 ||
           FAIL(err, ERROR_FILE, file->field, "%s names no band files. Use the MTL as the USGS supplies it.",
                file->address);
}

bool landsat_open(struct scope *scope, const struct file *file, struct landsat_scene *scene,
                  struct error *err) {
    *scene = (struct landsat_scene){0};
    struct folder folder;
    int found = -1;
    if (file_is_folder(file)
            ? !folder_list(scope, file, &folder, err) || !find_mtl(file, &folder, &found, err)
            : !folder_list_beside(scope, file, &folder, err))
        return false;
    const struct mtl *mtl = &scene->mtl;
    if (!mtl_read(scope, found < 0 ? file : &folder.files[found], &scene->mtl, err) || !check_level(mtl, err))
        return false;
    const char *sensor = mtl_text(mtl, "SENSOR_ID"), *date = mtl_text(mtl, "DATE_ACQUIRED");
    scene->spacecraft = mtl_text(mtl, "SPACECRAFT_ID");
    scene->sensor = sensor ? sensor : "";
    scene->date = date ? date : mtl_text(mtl, "ACQUISITION_DATE");
    return list_bands(scene, &folder, found < 0 ? "" : folder.names[found], err);
}
