/* The CUDA back end: devices, streams, markers and failures. A process uses only its first visible GPU. */
#include "kernels/backend.h"
#include "kernels/cuda/memory.cuh"

#include <sched.h>
#include <stdio.h>
#include <stdlib.h>

enum { LOWEST_CAPABILITY = 75 };

/* Being woken by the driver takes some tens of microseconds, so short waits poll instead. */
static const double POLL_SECONDS = 1e-3;

struct marker {
    cudaEvent_t event;
    struct marker *next, *next_idle;
};

extern const struct backend cuda_backend;

cudaError_t cuda_fault(struct stream *stream) {
    cudaError_t status = cudaStreamQuery(cuda_of(stream)->handle);
    (void)cudaGetLastError();
    return status == cudaErrorNotReady ? cudaSuccess : status;
}

static void describe_fault(cudaError_t status, struct error *err) {
    error_set(err, ERROR_DEVICE, NULL, "The GPU faulted: %s.", cudaGetErrorString(status));
}

bool cuda_check(struct stream *stream, cudaError_t status) {
    if (status == cudaSuccess)
        return true;
    struct error failure;
    if (cudaError_t fault = cuda_fault(stream)) {
        describe_fault(fault, &failure);
    } else if (status == cudaErrorMemoryAllocation) {
        error_set(&failure, ERROR_MEMORY, NULL, "The GPU ran out of memory.");
        meter_note_lack(stream->meter, MEMORY_DEVICE, 0);
    } else {
        error_set(&failure, ERROR_INTERNAL, NULL, "The GPU refused some work: %s.",
                  cudaGetErrorString(status));
    }
    stream_fail(stream, &failure);
    return false;
}

static bool started(cudaError_t status, struct error *err) {
    if (status == cudaSuccess)
        return true;
    (void)cudaGetLastError();
    int driver = 0;
    (void)cudaDriverGetVersion(&driver);
    if (driver == 0)
        return FAIL(err, ERROR_DEVICE, NULL, "No NVIDIA driver was found.");
    if (status == cudaErrorInsufficientDriver)
        return FAIL(err, ERROR_DEVICE, NULL,
                    "The NVIDIA driver supports CUDA %d, but this build uses CUDA %d. Update the driver, or "
                    "build with the older toolkit.",
                    driver / 1000, CUDART_VERSION / 1000);
    /* In exclusive mode, a GPU that another program uses is unavailable: as good as full. */
    bool full = status == cudaErrorMemoryAllocation || status == cudaErrorDevicesUnavailable;
    return FAIL(err, full ? ERROR_MEMORY : ERROR_DEVICE, NULL, "CUDA did not start: %s.",
                cudaGetErrorString(status));
}

static bool read_properties(int index, cudaDeviceProp *properties, struct error *err) {
    if (!started(cudaGetDeviceProperties(properties, index), err))
        return false;
    if (10 * properties->major + properties->minor < LOWEST_CAPABILITY)
        return FAIL(err, ERROR_DEVICE, NULL,
                    "The %s has compute capability %d.%d; swathd needs 7.5 or later.", properties->name,
                    properties->major, properties->minor);
    return true;
}

static void describe(const cudaDeviceProp *properties, struct device_info *info) {
    int at = snprintf(info->id, sizeof info->id, "GPU");
    for (int i = 0; i < 16; i++) {
        bool begins_group = i == 0 || i == 4 || i == 6 || i == 8 || i == 10;
        at += snprintf(info->id + at, sizeof info->id - at, "%s%02x", begins_group ? "-" : "",
                       (unsigned char)properties->uuid.bytes[i]);
    }
    (void)snprintf(info->name, sizeof info->name, "%s", properties->name);
    info->memory = (int64_t)properties->totalGlobalMem;
    info->processors = properties->multiProcessorCount;
    info->capability = 10 * properties->major + properties->minor;
}

static int list(struct device_info *devices, int capacity, struct error *err) {
    int visible = 0, count = 0;
    if (!started(cudaGetDeviceCount(&visible), err))
        return 0;
    if (visible == 0)
        error_set(err, ERROR_DEVICE, NULL, "No GPU is visible.");
    for (int index = 0; index < visible && count < capacity; index++) {
        cudaDeviceProp properties;
        if (read_properties(index, &properties, err))
            describe(&properties, &devices[count++]);
    }
    return count;
}

static struct {
    bool works;
    struct error problem;
    cudaDeviceProp properties;
    cudaStream_t inlet; /* for every job's sends, which wait for nothing but the bus */
} gpu;

static void gpu_start(void) {
    gpu.works = read_properties(0, &gpu.properties, &gpu.problem) &&
                started(cudaSetDevice(0), &gpu.problem) &&
                started(cudaStreamCreateWithFlags(&gpu.inlet, cudaStreamNonBlocking), &gpu.problem) &&
                started(memory_start(gpu.properties.totalGlobalMem), &gpu.problem);
}

static struct stream *stream_open(struct error *err) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, gpu_start);
    if (!gpu.works) {
        *err = gpu.problem;
        return NULL;
    }
    struct cuda_stream *stream = (struct cuda_stream *)calloc(1, sizeof *stream);
    if (!started(stream ? cudaStreamCreateWithFlags(&stream->handle, cudaStreamNonBlocking)
                        : cudaErrorMemoryAllocation,
                 err)) {
        free(stream);
        return NULL;
    }
    stream->base.backend = &cuda_backend;
    describe(&gpu.properties, &stream->base.device);
    stream->processors = gpu.properties.multiProcessorCount;
    stream->capability = 10 * gpu.properties.major + gpu.properties.minor;
    stream->shared_limit = gpu.properties.sharedMemPerBlockOptin;
    pthread_mutex_init(&stream->marker_lock, NULL);
    pthread_mutex_init(&stream->library_lock, NULL);
    return &stream->base;
}

static void stream_close(struct stream *base) {
    struct cuda_stream *stream = cuda_of(base);
    if (!stream)
        return;
    (void)cudaStreamSynchronize(stream->handle);
    cuda_algebra_close(base);
    while (struct marker *marker = stream->markers) {
        stream->markers = marker->next;
        (void)cudaEventDestroy(marker->event);
        free(marker);
    }
    (void)cudaStreamDestroy(stream->handle);
    (void)cudaGetLastError();
    pthread_mutex_destroy(&stream->marker_lock);
    pthread_mutex_destroy(&stream->library_lock);
    free(stream);
}

/* Cheaper than a new stream: destroying the libraries' handles would wait for every other job's work. */
static void stream_reset(struct stream *base) {
    struct cuda_stream *stream = cuda_of(base);
    /* The pool can hand freed memory back only once the host has seen its stream pass that point. */
    (void)cudaStreamSynchronize(stream->handle);
    (void)cudaGetLastError();
    stream->idle_markers = stream->markers;
    for (struct marker *marker = stream->markers; marker; marker = marker->next)
        marker->next_idle = marker->next;
    stream_forget_failure(base);
}

static void copy(struct stream *stream, void *to, const void *from, size_t bytes) {
    (void)cuda_check(stream, cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, cuda_of(stream)->handle));
}

static void zero(struct stream *stream, void *memory, size_t bytes) {
    (void)cuda_check(stream, cudaMemsetAsync(memory, 0, bytes, cuda_of(stream)->handle));
}

/* Under the marker lock. */
static struct marker *marker_create(struct cuda_stream *stream) {
    struct marker *marker = (struct marker *)calloc(1, sizeof *marker);
    unsigned flags = cudaEventDisableTiming | cudaEventBlockingSync;
    if (!cuda_check(&stream->base,
                    marker ? cudaEventCreateWithFlags(&marker->event, flags) : cudaErrorMemoryAllocation)) {
        free(marker);
        return NULL;
    }
    marker->next = stream->markers;
    stream->markers = marker;
    return marker;
}

static struct marker *mark_on(struct stream *base, cudaStream_t handle) {
    struct cuda_stream *stream = cuda_of(base);
    pthread_mutex_lock(&stream->marker_lock);
    struct marker *marker = stream->idle_markers;
    if (marker)
        stream->idle_markers = marker->next_idle;
    else
        marker = marker_create(stream);
    pthread_mutex_unlock(&stream->marker_lock);
    return marker && cuda_check(base, cudaEventRecord(marker->event, handle)) ? marker : NULL;
}

static struct marker *mark(struct stream *stream) {
    return mark_on(stream, cuda_of(stream)->handle);
}

static struct marker *send(struct stream *stream, void *to, const void *from, size_t bytes) {
    (void)cuda_check(stream, cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, gpu.inlet));
    struct marker *marker = mark_on(stream, gpu.inlet);
    if (!marker || !cuda_check(stream, cudaStreamWaitEvent(cuda_of(stream)->handle, marker->event)))
        (void)cudaStreamSynchronize(gpu.inlet); /* the memory must outlast the copy */
    return marker;
}

static cudaError_t event_wait(cudaEvent_t event) {
    for (double deadline = clock_seconds() + POLL_SECONDS; clock_seconds() < deadline; sched_yield()) {
        cudaError_t status = cudaEventQuery(event);
        if (status != cudaErrorNotReady)
            return status;
        (void)cudaGetLastError();
    }
    return cudaEventSynchronize(event);
}

static bool wait_for(struct stream *base, struct marker *marker, struct error *err) {
    struct cuda_stream *stream = cuda_of(base);
    if (marker) {
        (void)cuda_check(base, event_wait(marker->event));
        pthread_mutex_lock(&stream->marker_lock);
        marker->next_idle = stream->idle_markers;
        stream->idle_markers = marker;
        pthread_mutex_unlock(&stream->marker_lock);
    }
    if (stream_is_sound(base, err))
        return true;
    /* Another job's fault may first show as a library's refusal, which must not be held against this job. */
    if (cudaError_t fault = cuda_fault(base))
        describe_fault(fault, err);
    return false;
}

/* In the order of struct backend: C++17 has no designated initialisers. */
const struct backend cuda_backend = {sizeof(struct backend),
                                     "cuda",
                                     false,
                                     list,
                                     stream_open,
                                     stream_close,
                                     stream_reset,
                                     memory_trim,
                                     memory_free_bytes,
                                     memory_allocate,
                                     memory_release,
                                     copy,
                                     send,
                                     zero,
                                     mark,
                                     wait_for,
#define X(name) cuda_##name,
                                     DEVICE_OPERATIONS(X)
#undef X
};

extern "C" __attribute__((visibility("default"))) const struct backend *const swathd_backend = &cuda_backend;
