/* The bands of every Landsat sensor, and the constants that older MTL files leave out. */
#pragma once
#include <stdbool.h>

enum { LANDSAT_MOST_BANDS = 11 };

enum landsat_kind { LANDSAT_REFLECTIVE, LANDSAT_THERMAL, LANDSAT_PANCHROMATIC, LANDSAT_KIND_COUNT };

struct landsat_band {
    const char *id;     /* as in MTL keys: "4", "6_VCID_1" */
    const char *old_id; /* as in keys before 2012: "4", "61" */
    const char *name;
    const char *alias; /* another name that selects it, perhaps with other bands; or NULL */
    enum landsat_kind kind;
    double wavelength; /* the middle of the band, in nanometres */
    double esun;       /* W/m2/um; 0 where none is published */
    double k1, k2;     /* W/m2/sr/um and kelvin; 0 unless it is thermal */
};

struct landsat_sensor {
    int spacecraft;
    const char *family;                                /* how its SENSOR_ID begins */
    struct landsat_band bands[LANDSAT_MOST_BANDS + 1]; /* ends with a NULL id */
};

/* By an MTL's SPACECRAFT_ID and SENSOR_ID, in any generation's spelling; or NULL. */
const struct landsat_sensor *landsat_sensor_find(const char *spacecraft, const char *sensor);

/* Whether a user's "4", "B4" or "red" means this band. "6" means both of ETM+'s gains. */
bool landsat_band_is(const struct landsat_band *band, const char *wanted);

/* The distance to the sun in astronomical units, within about 0.0001, or NaN for a malformed date.
 * The date is YYYY-MM-DD and the time, which may be NULL, begins HH:MM. */
double landsat_sun_distance(const char *date, const char *time);
