/* Fourier transforms of square, real planes. */
#pragma once
#include "base/common.h"

#include <stdbool.h>

struct complex_float {
    float real, imaginary;
};

/* Neither direction divides by the size, and the inverse overwrites its input. A plan is made on first use
 * and kept for the life of the process: on a GPU one for each side, count and direction. */
struct fft {
    float *planes;                 /* [count][side][side] */
    struct complex_float *spectra; /* [count][side][side / 2 + 1] */
    int side;                      /* a power of two, from 8 */
    int count;
    bool inverse;
};

EVERYWHERE int64_t fft_spectrum_size(int side) {
    return (int64_t)side * (side / 2 + 1);
}
