/* Fill that a file does not declare. A pixel is no-data when every band that is used, and has data, may be
 * fill. */
#pragma once
#include "base/sample.h"

#include <math.h>

enum { FILL_LEAST_BANDS = 3 }; /* in fewer, a value that measurements can take is no sign of fill */

EVERYWHERE int sample_is_customary_nodata(double sample) {
    return (sample == -999) | (sample == -9999) | (sample == -32767) | (sample == -32768) |
           (sample == 32767) | (sample == 65535) | (sample >= 1e30) | (sample <= -1e30);
}

/* A band that declares a no-data value has said that its zeros are data. */
EVERYWHERE int sample_may_be_fill(double sample, double nodata, int bands) {
    if (!sample_is_valid(sample, nodata))
        return 1;
    if (bands < FILL_LEAST_BANDS)
        return sample_is_customary_nodata(sample) && (sample <= -9999 || sample >= 1e30);
    return sample == 0 ? isnan(nodata) : sample_is_customary_nodata(sample);
}
