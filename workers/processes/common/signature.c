#include "workers/processes/common/signature.h"

#include "base/json.h"

#include <math.h>
#include <string.h>

static const double WAVELENGTH_TOLERANCE = 1; /* nanometres */

void signature_complete(json_t *signature, const struct raster *raster) {
    json_t *wavelengths = json_object_get(signature, "wavelengths");
    for (int band = 0; band < raster->bands; band++)
        if (json_is_null(json_array_get(wavelengths, band)))
            (void)json_array_set_new(wavelengths, band, json_figure(raster->info[band].wavelength));
    if (!json_is_string(json_object_get(signature, "quantity")))
        (void)json_object_set_new(signature, "quantity", json_text(raster->quantity));
    if (!json_is_string(json_object_get(signature, "reduced_by")))
        (void)json_object_set_new(signature, "reduced_by", json_text(raster->reduced_by));
}

json_t *signature_of(struct scope *scope, const struct raster *raster, struct error *err) {
    json_t *signature = json_keep(scope, json_pack("{si s[]}", "bands", raster->bands, "wavelengths"), err);
    for (int band = 0; signature && band < raster->bands; band++)
        (void)json_array_append_new(json_object_get(signature, "wavelengths"), json_null());
    signature_complete(signature, raster);
    return signature;
}

static bool texts_differ(const char *a, const char *b) {
    return a && b && strcmp(a, b) != 0;
}

bool signature_check(const json_t *signature, const char *whose, const struct raster *raster,
                     struct error *err) {
    const struct file *file = &raster->file;
    json_int_t bands = json_integer_value(json_object_get(signature, "bands"));
    if (raster->bands != bands)
        return FAIL(err, ERROR_INPUT, file->field,
                    "%s has %d bands, but %s has %lld. Give an image of the same bands.", file->address,
                    raster->bands, whose, bands);
    for (int band = 0; band < raster->bands; band++) {
        const json_t *stated = json_array_get(json_object_get(signature, "wavelengths"), band);
        if (json_is_number(stated) &&
            fabs(json_number_value(stated) - raster->info[band].wavelength) > WAVELENGTH_TOLERANCE)
            return FAIL(err, ERROR_INPUT, file->field,
                        "Band %d of %s has a wavelength of %g nm, but that of %s has %g nm. Give an image of "
                        "the same bands.",
                        band + 1, file->address, raster->info[band].wavelength, whose,
                        json_number_value(stated));
    }
    const char *quantity = json_string_value(json_object_get(signature, "quantity"));
    if (texts_differ(quantity, raster->quantity))
        return FAIL(err, ERROR_INPUT, file->field,
                    "The quantity of %s is %s, but that of %s is %s. Calibrate both alike.", file->address,
                    raster->quantity, whose, quantity);
    const char *reduced_by = json_string_value(json_object_get(signature, "reduced_by"));
    if (texts_differ(reduced_by, raster->reduced_by))
        return FAIL(err, ERROR_INPUT, file->field,
                    "%s was reduced by model %s, but %s by model %s. Reduce both with one model.",
                    file->address, raster->reduced_by, whose, reduced_by);
    return true;
}
