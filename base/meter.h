/* Counts the memory that a job holds, so that no method needs a formula for it. Scopes and devices charge
 * each allocation to the job's meter before they make it; past what was granted, the meter asks for more.
 * Every function is safe from any thread, and takes NULL for a job that is not metered. */
#pragma once
#include "base/error.h"

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

enum memory { MEMORY_HOST, MEMORY_DEVICE, MEMORY_COUNT };

/* It must outlast whatever is charged to it. The figures are bytes, and change atomically. */
struct meter {
    int64_t held[MEMORY_COUNT], granted[MEMORY_COUNT];
    int64_t lacked[MEMORY_COUNT]; /* a total that the job could not get, or 0 */
    /* Blocks until `granted` has reached the total, or is false when it will not. */
    bool (*ask)(void *context, enum memory memory, int64_t total);
    void *context;
    int64_t host_limit; /* the most host memory that the server gives its jobs together; 0 if unknown */
    /* Device memory that the job may take only to save time, and has so taken. A lack does not count it,
     * since the job is then run again without. */
    int64_t spare_offered, spare_taken;
};

/* "host" or "device", as in messages; and back, with MEMORY_COUNT for any other text. */
const char *memory_name(enum memory memory);
enum memory memory_from_name(const char *name);

bool meter_take(struct meter *meter, enum memory memory, int64_t bytes, struct error *err);
void meter_give(struct meter *meter, enum memory memory, int64_t bytes);

/* For memory that is gone again at once: it must fit, but is not kept on the meter. */
bool meter_fit(struct meter *meter, enum memory memory, int64_t bytes, struct error *err);

/* Notes that so many more bytes could not be had. */
void meter_note_lack(struct meter *meter, enum memory memory, int64_t bytes);

/* Fails once there has been a lack: a job may not go on in some leaner way, since its result would then
 * depend on the server's load. */
bool meter_is_content(const struct meter *meter, struct error *err);

/* The meter that scope_alloc charges on the calling thread. */
void meter_use(struct meter *meter);
struct meter *meter_in_use(void);

#ifdef __cplusplus
}
#endif
