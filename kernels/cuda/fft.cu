/* cuFFT, which loads on first use. Destroying a plan would wait for the whole device, so plans are kept and
 * shared: each run borrows one under the lock, with its own stream and work area. */
#include "kernels/cuda/library.cuh"

#include <cufft.h>
#include <stdlib.h>

#define FFT_FILE "libcufft.so." LIBRARY_TEXT(CUFFT_VER_MAJOR)
#define CUFFT(stream, name, ...) call(stream, LIBRARY_FUNCTION(stream, FFT_FILE, name), __VA_ARGS__)

template <typename F, typename... A> static bool call(stream *stream, F function, A... arguments) {
    cufftResult status = function ? function(arguments...) : CUFFT_SETUP_FAILED;
    return library_check(stream, "cuFFT", status, status == CUFFT_ALLOC_FAILED);
}

struct plan {
    plan *next;
    int side, count;
    bool inverse;
    cufftHandle handle;
    size_t work_bytes;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static plan *plans;

static const plan *plan_for(stream *stream, const fft *args) {
    for (const plan *kept = plans; kept; kept = kept->next)
        if (kept->side == args->side && kept->count == args->count && kept->inverse == args->inverse)
            return kept;
    plan made = {plans, args->side, args->count, args->inverse, 0, 0};
    int sides[2] = {args->side, args->side};
    if (!CUFFT(stream, cufftCreate, &made.handle))
        return NULL;
    bool planned = CUFFT(stream, cufftSetAutoAllocation, made.handle, 0) &&
                   CUFFT(stream, cufftMakePlanMany, made.handle, 2, sides, nullptr, 1, 0, nullptr, 1, 0,
                         args->inverse ? CUFFT_C2R : CUFFT_R2C, args->count, &made.work_bytes);
    plan *kept = planned ? (plan *)malloc(sizeof made) : NULL;
    if (!kept) {
        (void)cuda_check(stream, cudaErrorMemoryAllocation); /* unless it has failed already */
        (void)CUFFT(stream, cufftDestroy, made.handle);
        return NULL;
    }
    *kept = made;
    return plans = kept;
}

void cuda_fft(stream *stream, const fft *args) {
    if (args->count == 0)
        return;
    pthread_mutex_lock(&lock);
    const plan *plan = plan_for(stream, args);
    void *work = plan ? cuda_scratch(stream, plan->work_bytes) : NULL;
    if (work && CUFFT(stream, cufftSetStream, plan->handle, cuda_of(stream)->handle) &&
        CUFFT(stream, cufftSetWorkArea, plan->handle, work)) {
        cufftComplex *spectra = (cufftComplex *)args->spectra;
        (void)(args->inverse ? CUFFT(stream, cufftExecC2R, plan->handle, spectra, args->planes)
                             : CUFFT(stream, cufftExecR2C, plan->handle, args->planes, spectra));
    }
    pthread_mutex_unlock(&lock);
    cuda_scratch_free(stream, work);
}
