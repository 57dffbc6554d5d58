/* Freeing pinned memory waits for the whole device, so buffers are kept for later jobs, and given back only
 * while no job holds any memory. Past PINNED_LIMIT a request gets ordinary memory, which copies the same
 * bytes more slowly. */
#include "kernels/backend.h"
#include "kernels/cuda/memory.cuh"

#include <stdlib.h>

static const size_t PINNED_LIMIT = (size_t)4 << 30; /* in use and idle together */
static const size_t PINNED_KEPT = (size_t)1 << 30;  /* between jobs */
static const int64_t SCARCE_BYTES = 512 << 20;

struct pinned {
    struct pinned *next;
    void *memory;
    size_t bytes;
    bool in_use;
    cudaEvent_t drained; /* follows the last copy that its last owner queued */
};

static struct {
    pthread_mutex_t lock;
    struct pinned *buffers; /* newest first */
    size_t pinned_bytes;
    int64_t holdings; /* live allocations of either kind */
} cache = {PTHREAD_MUTEX_INITIALIZER, NULL, 0, 0};

static size_t device_capacity;
static cudaMemPool_t pool;

cudaError_t memory_start(size_t device_bytes) {
    device_capacity = device_bytes;
    uint64_t kept = device_bytes / 4;
    int forbidden = 0;
    cudaError_t status = cudaDeviceGetDefaultMemPool(&pool, 0);
    if (status == cudaSuccess)
        status = cudaMemPoolSetAttribute(pool, cudaMemPoolAttrReleaseThreshold, &kept);
    /* This kind of reuse would make one job wait for another's queued work. */
    if (status == cudaSuccess)
        status = cudaMemPoolSetAttribute(pool, cudaMemPoolReuseAllowInternalDependencies, &forbidden);
    return status;
}

int64_t memory_free_bytes(void) {
    size_t bytes = 0, total = 0;
    (void)cudaMemGetInfo(&bytes, &total);
    (void)cudaGetLastError();
    return (int64_t)bytes;
}

int64_t memory_trim(void) {
    (void)cudaMemPoolTrimTo(pool, 0);
    return memory_free_bytes();
}

bool memory_is_scarce(void) {
    return memory_free_bytes() < SCARCE_BYTES;
}

/* Four sizes to each doubling, so that jobs of about the same size share buffers. */
static size_t size_class(size_t bytes) {
    size_t step = 64 << 10;
    while (8 * step < bytes)
        step *= 2;
    return ROUND_UP(bytes, step);
}

/* The smallest idle buffer of `bytes` to `most` bytes that no queued copy uses. Under the lock. */
static struct pinned *pinned_find(size_t bytes, size_t most) {
    struct pinned *best = NULL;
    for (struct pinned *buffer = cache.buffers; buffer; buffer = buffer->next) {
        if (buffer->in_use || buffer->bytes < bytes || buffer->bytes > most)
            continue;
        if (cudaEventQuery(buffer->drained) == cudaSuccess) {
            best = buffer;
            most = buffer->bytes - 1;
        } else {
            (void)cudaGetLastError();
        }
    }
    return best;
}

static struct pinned *pinned_create(size_t bytes) {
    struct pinned *buffer = (struct pinned *)calloc(1, sizeof *buffer);
    if (buffer && cudaEventCreateWithFlags(&buffer->drained, cudaEventDisableTiming) == cudaSuccess) {
        buffer->bytes = bytes;
        buffer->in_use = true;
        if (cudaHostAlloc(&buffer->memory, bytes, cudaHostAllocDefault) == cudaSuccess)
            return buffer;
        (void)cudaEventDestroy(buffer->drained);
    }
    (void)cudaGetLastError();
    free(buffer);
    return NULL;
}

static void *pinned_take(size_t bytes) {
    size_t rounded = size_class(bytes);
    pthread_mutex_lock(&cache.lock);
    bool has_room = cache.pinned_bytes + rounded <= PINNED_LIMIT;
    struct pinned *buffer = pinned_find(bytes, has_room ? 2 * rounded : PINNED_LIMIT);
    if (buffer)
        buffer->in_use = true;
    else if (has_room)
        cache.pinned_bytes += rounded;
    pthread_mutex_unlock(&cache.lock);

    if (!buffer && has_room) {
        buffer = pinned_create(rounded); /* slow, so outside the lock */
        pthread_mutex_lock(&cache.lock);
        if (buffer) {
            buffer->next = cache.buffers;
            cache.buffers = buffer;
        } else {
            cache.pinned_bytes -= rounded;
        }
        pthread_mutex_unlock(&cache.lock);
    }
    return buffer ? buffer->memory : aligned_alloc(64, ROUND_UP(bytes, 64));
}

static void pinned_return(struct stream *stream, void *memory) {
    pthread_mutex_lock(&cache.lock);
    struct pinned *buffer = cache.buffers;
    while (buffer && buffer->memory != memory)
        buffer = buffer->next;
    if (buffer && cuda_check(stream, cudaEventRecord(buffer->drained, cuda_of(stream)->handle)))
        buffer->in_use = false;
    pthread_mutex_unlock(&cache.lock);
    /* CUDA has finished with ordinary memory by the time it returns from queuing a copy. */
    if (!buffer)
        free(memory);
}

/* Frees the oldest buffers past PINNED_KEPT. Under the lock. */
static void pinned_trim(void) {
    size_t kept = 0;
    for (struct pinned **link = &cache.buffers; *link;) {
        struct pinned *buffer = *link;
        if (buffer->in_use || kept + buffer->bytes <= PINNED_KEPT) {
            kept += buffer->bytes;
            link = &buffer->next;
            continue;
        }
        *link = buffer->next;
        cache.pinned_bytes -= buffer->bytes;
        (void)cudaEventSynchronize(buffer->drained);
        (void)cudaEventDestroy(buffer->drained);
        (void)cudaFreeHost(buffer->memory);
        free(buffer);
    }
}

static void holdings_add(int change) {
    pthread_mutex_lock(&cache.lock);
    cache.holdings += change;
    if (cache.holdings == 0 && cache.pinned_bytes > PINNED_KEPT)
        pinned_trim();
    pthread_mutex_unlock(&cache.lock);
}

void *memory_allocate(struct stream *stream, size_t bytes, bool pinned, struct error *err) {
    void *memory = NULL;
    if (pinned) {
        memory = pinned_take(bytes);
    } else if (bytes > device_capacity) {
        memory = NULL; /* the pool might take all that is free before it gave up */
    } else if (cudaError_t status = cudaMallocAsync(&memory, bytes, cuda_of(stream)->handle)) {
        memory = NULL;
        (void)cudaGetLastError();
        if (status != cudaErrorMemoryAllocation) {
            (void)cuda_check(stream, status);
            (void)stream->backend->wait(stream, NULL, err);
            return NULL;
        }
    }
    if (memory)
        holdings_add(1);
    else
        error_set(err, ERROR_MEMORY, NULL, "The server could not find %.0f MB more of %s memory.",
                  (double)bytes / 1e6, pinned ? "host" : "GPU");
    return memory;
}

void memory_release(struct stream *stream, void *memory, bool pinned) {
    if (pinned)
        pinned_return(stream, memory);
    else
        cuda_scratch_free(stream, memory);
    holdings_add(-1);
}

void *cuda_scratch(struct stream *stream, size_t bytes) {
    struct error failure;
    if (!meter_fit(stream->meter, MEMORY_DEVICE, (int64_t)bytes, &failure)) {
        stream_fail(stream, &failure);
        return NULL;
    }
    void *memory = NULL;
    cudaError_t status = cudaMallocAsync(&memory, GREATER(bytes, 1), cuda_of(stream)->handle);
    if (status == cudaErrorMemoryAllocation)
        meter_note_lack(stream->meter, MEMORY_DEVICE, (int64_t)bytes);
    return cuda_check(stream, status) ? memory : NULL;
}

void cuda_scratch_free(struct stream *stream, void *memory) {
    if (memory)
        (void)cuda_check(stream, cudaFreeAsync(memory, cuda_of(stream)->handle));
}
