/* What a scene's MTL, or failing that the sensor's table, says of a band's calibration. Each function reads
 * only the keys that it needs, and says where its figures came from. */
#pragma once
#include "workers/formats/landsat.h"

/* value = gain * stored number + offset */
struct rescaling {
    double gain, offset;
    const char *source;
};

/* In W/m2/sr/um. */
bool landsat_radiance(const struct landsat_scene *scene, const struct landsat_band *band,
                      struct rescaling *radiance, struct error *err);

struct landsat_sun {
    double elevation; /* degrees; NaN where the MTL has none */
    double distance;  /* astronomical units; NaN where there is no date either */
    const char *distance_source;
};

bool landsat_sun(const struct landsat_scene *scene, struct landsat_sun *sun, struct error *err);

/* At the top of the atmosphere, corrected for the sun's elevation. `esun` is NaN unless it was needed. */
bool landsat_reflectance(const struct landsat_scene *scene, const struct landsat_band *band,
                         const struct landsat_sun *sun, struct rescaling *reflectance, double *esun,
                         struct error *err);

struct thermal_constants {
    double k1, k2;
    const char *source;
};

bool landsat_thermal(const struct landsat_scene *scene, const struct landsat_band *band,
                     struct thermal_constants *constants, struct error *err);
