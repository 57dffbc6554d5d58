/* FFTW, one plane to a thread. Plans are estimated, not measured, so that results do not depend on the load.
 */
#include "kernels/cpu/cpu.h"

#include <fftw3.h>
#include <pthread.h>

/* Making a plan needs the lock; running one does not. */
static fftwf_plan plan_for(const struct fft *args) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static fftwf_plan plans[32][2];
    fftwf_plan *kept = &plans[__builtin_ctz(args->side)][args->inverse];
    fftwf_complex *spectra = (fftwf_complex *)args->spectra;
    pthread_mutex_lock(&lock);
    if (!*kept)
        *kept = args->inverse
                    ? fftwf_plan_dft_c2r_2d(args->side, args->side, spectra, args->planes, FFTW_ESTIMATE)
                    : fftwf_plan_dft_r2c_2d(args->side, args->side, args->planes, spectra, FFTW_ESTIMATE);
    fftwf_plan plan = *kept;
    pthread_mutex_unlock(&lock);
    return plan;
}

void cpu_fft(struct stream *stream, const struct fft *args) {
    fftwf_plan plan = plan_for(args);
    if (!plan) {
        cpu_fail(stream, ERROR_INTERNAL, "FFTW could not plan a transform.");
        return;
    }
#pragma omp parallel for schedule(dynamic) if (args->count > 1)
    for (int64_t i = 0; i < args->count; i++) {
        float *plane = args->planes + i * args->side * args->side;
        fftwf_complex *spectrum = (fftwf_complex *)args->spectra + i * fft_spectrum_size(args->side);
        if (args->inverse)
            fftwf_execute_dft_c2r(plan, spectrum, plane);
        else
            fftwf_execute_dft_r2c(plan, plane, spectrum);
    }
}
