/* A Landsat scene's MTL, as text, XML or JSON, and the coefficients that come from it. */
#include "tests/fuzz/fuzz.h"
#include "workers/formats/formats.h"
#include "workers/formats/landsat_coefficients.h"

#include <math.h>

static void check_rescaling(bool given, const struct rescaling *rescaling, const struct error *err) {
    if (given)
        REQUIRE(rescaling->gain > 0 && isfinite(rescaling->gain) && isfinite(rescaling->offset));
    else
        fuzz_check_refusal(err, NULL);
}

static void check_band(const struct landsat_scene *scene, const struct landsat_band *band) {
    struct error err;
    struct rescaling rescaling;
    struct thermal_constants constants;
    struct landsat_sun sun;
    double esun;
    check_rescaling(landsat_radiance(scene, band, &rescaling, &err), &rescaling, &err);
    if (landsat_thermal(scene, band, &constants, &err))
        REQUIRE(constants.k1 > 0 && constants.k2 > 0 && isfinite(constants.k1) && isfinite(constants.k2));
    bool lit =
        landsat_sun(scene, &sun, &err) && landsat_reflectance(scene, band, &sun, &rescaling, &esun, &err);
    check_rescaling(lit, &rescaling, &err);
    REQUIRE(!lit || (sun.elevation > 0 && sun.elevation <= 90));
}

/* A byte-order mark, CRLF and NUL padding must change no key, and no value that lies on one line. */
static void check_as_saved(struct scope *scope, const struct mtl *clean, const uint8_t *data, size_t size) {
    struct error err;
    char *saved = SCOPE_NEW(scope, char, 2 * size + 10, &err), *end = saved;
    REQUIRE(saved);
    if (data[0] != 0xEF)
        end = stpcpy(end, "\xEF\xBB\xBF");
    for (size_t i = 0; i < size; i++) {
        if (data[i] == '\n')
            *end++ = '\r';
        *end++ = (char)data[i];
    }
    struct file file = fuzz_file(scope, "saved.txt", saved, (size_t)(end - saved) + 5);
    struct mtl mtl;
    REQUIRE(mtl_read(scope, &file, &mtl, &err) && mtl.count == clean->count);
    for (int i = 0; i < mtl.count; i++) {
        REQUIRE(strcmp(mtl.entries[i].key, clean->entries[i].key) == 0);
        REQUIRE(strchr(clean->entries[i].value, '\n') ||
                strcmp(mtl.entries[i].value, clean->entries[i].value) == 0);
    }
}

void fuzz_one(struct scope *scope, const uint8_t *data, size_t size) {
    formats_start();
    struct file file = fuzz_file(scope, "scene_MTL.txt", data, size);
    struct landsat_scene scene;
    struct error err;
    /* An archive has a target of its own. */
    if (file_is_folder(&file))
        return;
    if (!landsat_open(scope, &file, &scene, &err)) {
        fuzz_check_refusal(&err, "input");
        return;
    }
    REQUIRE(scene.band_count > 0 && scene.band_count <= LANDSAT_MOST_BANDS);
    for (int i = 0; i < scene.band_count; i++) {
        REQUIRE(!scene.bands[i].file || !strchr(scene.bands[i].file_name, '/'));
        check_band(&scene, scene.bands[i].band);
    }
    check_as_saved(scope, &scene.mtl, data, size);
}
