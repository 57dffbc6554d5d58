/* ESUN, and K1 and K2 up to Landsat 7, are those of Chander, Markham and Helder (2009). TIRS's constants are
 * those of its Collection 2 MTL files. OLI is calibrated in reflectance, and has no ESUN. */
#include "workers/formats/landsat_sensors.h"

#include "base/common.h"

#include <math.h>
#include <string.h>
#include <strings.h>

// clang-format off
#define SOLAR(id, name, alias, wavelength, esun) {id, id, name, alias, LANDSAT_REFLECTIVE, wavelength, esun, 0, 0}
#define PAN(wavelength, esun) {"8", "8", "pan", "panchromatic", LANDSAT_PANCHROMATIC, wavelength, esun, 0, 0}
#define THERMAL(id, old_id, name, wavelength, k1, k2) {id, old_id, name, "thermal", LANDSAT_THERMAL, wavelength, 0, k1, k2}

#define MSS(id1, id2, id3, id4, esun1, esun2, esun3, esun4) \
    SOLAR(id1, "green", NULL, 550, esun1),                  \
    SOLAR(id2, "red", NULL, 650, esun2),                    \
    SOLAR(id3, "nir1", NULL, 750, esun3),                   \
    SOLAR(id4, "nir2", "nir", 950, esun4)

#define MAPPER_1_TO_5(esun1, esun2, esun3, esun4, esun5) \
    SOLAR("1", "blue", NULL, 485, esun1),                \
    SOLAR("2", "green", NULL, 560, esun2),               \
    SOLAR("3", "red", NULL, 660, esun3),                 \
    SOLAR("4", "nir", NULL, 830, esun4),                 \
    SOLAR("5", "swir1", "swir16", 1650, esun5)
#define MAPPER_7(esun) SOLAR("7", "swir2", "swir22", 2215, esun)

#define OLI                                 \
    SOLAR("1", "coastal", NULL, 440, 0),    \
    SOLAR("2", "blue", NULL, 480, 0),       \
    SOLAR("3", "green", NULL, 560, 0),      \
    SOLAR("4", "red", NULL, 655, 0),        \
    SOLAR("5", "nir", NULL, 865, 0),        \
    SOLAR("6", "swir1", "swir16", 1610, 0), \
    SOLAR("7", "swir2", "swir22", 2200, 0), \
    PAN(590, 0),                            \
    SOLAR("9", "cirrus", NULL, 1370, 0)

static const struct landsat_sensor sensors[] = {
    {1, "MSS", {MSS("4", "5", "6", "7", 1823, 1559, 1276, 880.1)}},
    {2, "MSS", {MSS("4", "5", "6", "7", 1829, 1539, 1268, 886.6)}},
    {3, "MSS", {MSS("4", "5", "6", "7", 1839, 1555, 1291, 887.9)}},
    {4, "MSS", {MSS("1", "2", "3", "4", 1827, 1569, 1260, 866.4)}},
    {5, "MSS", {MSS("1", "2", "3", "4", 1824, 1570, 1249, 853.4)}},
    {4, "TM", {MAPPER_1_TO_5(1983, 1795, 1539, 1028, 219.8),
               THERMAL("6", "6", "thermal", 11450, 671.62, 1284.30),
               MAPPER_7(83.49)}},
    {5, "TM", {MAPPER_1_TO_5(1983, 1796, 1536, 1031, 220.0),
               THERMAL("6", "6", "thermal", 11450, 607.76, 1260.56),
               MAPPER_7(83.44)}},
    {7, "ETM", {MAPPER_1_TO_5(1997, 1812, 1533, 1039, 230.8),
                THERMAL("6_VCID_1", "61", "thermal_low_gain", 11450, 666.09, 1282.71),
                THERMAL("6_VCID_2", "62", "thermal_high_gain", 11450, 666.09, 1282.71),
                MAPPER_7(84.90),
                PAN(710, 1362)}},
    /* These match OLI_TIRS, and either instrument alone. */
    {8, "", {OLI,
             THERMAL("10", "10", "thermal1", 10895, 774.8853, 1321.0789),
             THERMAL("11", "11", "thermal2", 12005, 480.8883, 1201.1442)}},
    {9, "", {OLI,
             THERMAL("10", "10", "thermal1", 10895, 799.0284, 1329.2405),
             THERMAL("11", "11", "thermal2", 12005, 475.6581, 1198.3494)}},
};
// clang-format on

const struct landsat_sensor *landsat_sensor_find(const char *spacecraft, const char *sensor) {
    if (strncasecmp(spacecraft, "LANDSAT", strlen("LANDSAT")) != 0)
        return NULL;
    const char *digit = spacecraft + strcspn(spacecraft, "0123456789");
    for (int i = 0; i < COUNT_OF(sensors); i++)
        if (digit[0] == '0' + sensors[i].spacecraft && !digit[1] &&
            strncmp(sensor, sensors[i].family, strlen(sensors[i].family)) == 0)
            return &sensors[i];
    return NULL;
}

bool landsat_band_is(const struct landsat_band *band, const char *wanted) {
    if (strcasecmp(wanted, band->name) == 0 || (band->alias && strcasecmp(wanted, band->alias) == 0))
        return true;
    const char *id = wanted + (*wanted == 'B' || *wanted == 'b');
    size_t digits = strcspn(band->id, "_");
    return strcasecmp(id, band->id) == 0 || strcmp(id, band->old_id) == 0 ||
           (strlen(id) == digits && strncmp(id, band->id, digits) == 0);
}

/* The Astronomical Almanac's short series in the sun's mean anomaly. */
double landsat_sun_distance(const char *date, const char *time) {
    const double j2000 = 946728000; /* noon on 1 January 2000, in Unix time */
    struct tm moment = {.tm_hour = 12};
    if (!strptime(date, "%Y-%m-%d", &moment) || (time && !strptime(time, "%H:%M", &moment)))
        return NAN;
    double days = ((double)timegm(&moment) - j2000) / 86400;
    double anomaly = (357.529 + 0.98560028 * days) * M_PI / 180;
    return 1.00014 - 0.01671 * cos(anomaly) - 0.00014 * cos(2 * anomaly);
}
