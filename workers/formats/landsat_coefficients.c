/* The formulas are those of Chander, Markham and Helder (2009). */
#include "workers/formats/landsat_coefficients.h"

#include <math.h>
#include <stdio.h>

/* Reads STEM_BAND_id, or else the key that the stem had before 2012, where it had one. */
static bool band_number(const struct mtl *mtl, const struct landsat_band *band, const char *stem,
                        const char *old_stem, double *number, struct error *err) {
    char key[64];
    (void)snprintf(key, sizeof key, "%s_BAND_%s", stem, band->id);
    if (old_stem && !mtl_text(mtl, key))
        (void)snprintf(key, sizeof key, "%s_BAND%s", old_stem, band->old_id);
    return mtl_number(mtl, key, number, err);
}

static bool lacks(const struct mtl *mtl, const struct landsat_band *band, const char *what,
                  struct error *err) {
    return FAIL(err, ERROR_FILE, mtl->file.field,
                "%s has no usable %s for band %s. Use the MTL as the USGS supplies it, or leave the band out "
                "with `bands`.",
                mtl->file.address, what, band->id);
}

static bool is_usable(const struct rescaling *rescaling) {
    return rescaling->gain > 0 && isfinite(rescaling->gain) && isfinite(rescaling->offset);
}

/* The limits come first, because some MTLs round their gains to two figures. */
bool landsat_radiance(const struct landsat_scene *scene, const struct landsat_band *band,
                      struct rescaling *radiance, struct error *err) {
    const struct mtl *mtl = &scene->mtl;
    double high = 0, low = 0, top = 0, bottom = 0;
    if (!band_number(mtl, band, "RADIANCE_MAXIMUM", "LMAX", &high, err) ||
        !band_number(mtl, band, "RADIANCE_MINIMUM", "LMIN", &low, err) ||
        !band_number(mtl, band, "QUANTIZE_CAL_MAX", "QCALMAX", &top, err) ||
        !band_number(mtl, band, "QUANTIZE_CAL_MIN", "QCALMIN", &bottom, err))
        return false;
    double gain = (high - low) / (top - bottom);
    *radiance = (struct rescaling){gain, low - gain * bottom, "MTL radiance limits"};
    if (isnan(high + low + top + bottom)) {
        radiance->source = "MTL RADIANCE_MULT and RADIANCE_ADD";
        if (!band_number(mtl, band, "RADIANCE_MULT", NULL, &radiance->gain, err) ||
            !band_number(mtl, band, "RADIANCE_ADD", NULL, &radiance->offset, err))
            return false;
    }
    return is_usable(radiance) || lacks(mtl, band, "radiance limits or gain", err);
}

bool landsat_sun(const struct landsat_scene *scene, struct landsat_sun *sun, struct error *err) {
    const struct mtl *mtl = &scene->mtl;
    sun->distance_source = "MTL";
    if (!mtl_number(mtl, "SUN_ELEVATION", &sun->elevation, err) ||
        !mtl_number(mtl, "EARTH_SUN_DISTANCE", &sun->distance, err))
        return false;
    if (isnan(sun->distance) && scene->date) {
        const char *time = mtl_text(mtl, "SCENE_CENTER_TIME");
        sun->distance =
            landsat_sun_distance(scene->date, time ? time : mtl_text(mtl, "SCENE_CENTER_SCAN_TIME"));
        sun->distance_source = "date";
    }
    return true;
}

static bool check_daylight(const struct mtl *mtl, const struct landsat_sun *sun, struct error *err) {
    if (sun->elevation <= 0)
        return FAIL(
            err, ERROR_INPUT, "quantity",
            "The sun is below the horizon in %s (elevation %.1f degrees), so it has no reflectance. Ask "
            "for \"radiance\", or for temperature alone with `bands` set to \"thermal\".",
            mtl->file.address, sun->elevation);
    return sun->elevation <= 90 ||
           FAIL(err, ERROR_FILE, mtl->file.field,
                "%s has no usable SUN_ELEVATION, which reflectance needs. Ask for \"radiance\".",
                mtl->file.address);
}

bool landsat_reflectance(const struct landsat_scene *scene, const struct landsat_band *band,
                         const struct landsat_sun *sun, struct rescaling *reflectance, double *esun,
                         struct error *err) {
    const struct mtl *mtl = &scene->mtl;
    if (!check_daylight(mtl, sun, err) ||
        !band_number(mtl, band, "REFLECTANCE_MULT", NULL, &reflectance->gain, err) ||
        !band_number(mtl, band, "REFLECTANCE_ADD", NULL, &reflectance->offset, err))
        return false;
    double factor = 1 / sin(sun->elevation * M_PI / 180);
    reflectance->source = "MTL REFLECTANCE_MULT and REFLECTANCE_ADD";
    *esun = NAN;
    if (isnan(reflectance->gain + reflectance->offset) && band->esun > 0) {
        if (!(sun->distance > 0))
            return lacks(mtl, band, "sun distance or date, to give reflectance", err);
        if (!landsat_radiance(scene, band, reflectance, err))
            return false;
        factor *= M_PI * sun->distance * sun->distance / band->esun;
        reflectance->source = "radiance and the ESUN table of Chander et al. 2009";
        *esun = band->esun;
    }
    reflectance->gain *= factor;
    reflectance->offset *= factor;
    return is_usable(reflectance) || lacks(mtl, band, "reflectance coefficients", err);
}

bool landsat_thermal(const struct landsat_scene *scene, const struct landsat_band *band,
                     struct thermal_constants *constants, struct error *err) {
    constants->source = "MTL";
    if (!band_number(&scene->mtl, band, "K1_CONSTANT", NULL, &constants->k1, err) ||
        !band_number(&scene->mtl, band, "K2_CONSTANT", NULL, &constants->k2, err))
        return false;
    if (isnan(constants->k1 + constants->k2))
        *constants = (struct thermal_constants){band->k1, band->k2, "the sensor's published constants"};
    return (constants->k1 > 0 && constants->k2 > 0) || lacks(&scene->mtl, band, "K1 and K2", err);
}
