#include "base/meter.h"

#include "base/common.h"

#include <string.h>

static const char *const names[MEMORY_COUNT] = {"host", "device"};
static _Thread_local struct meter *in_use;

const char *memory_name(enum memory memory) {
    return names[memory];
}

enum memory memory_from_name(const char *name) {
    enum memory memory = MEMORY_HOST;
    while (memory < MEMORY_COUNT && strcmp(name, names[memory]) != 0)
        memory++;
    return memory;
}

bool meter_take(struct meter *meter, enum memory memory, int64_t bytes, struct error *err) {
    if (!meter)
        return true;
    int64_t total = __atomic_add_fetch(&meter->held[memory], bytes, __ATOMIC_RELAXED);
    if (total <= __atomic_load_n(&meter->granted[memory], __ATOMIC_RELAXED) ||
        meter->ask(meter->context, memory, total))
        return true;
    meter_note_lack(meter, memory, 0);
    meter_give(meter, memory, bytes);
    return meter_is_content(meter, err);
}

void meter_give(struct meter *meter, enum memory memory, int64_t bytes) {
    if (meter)
        (void)__atomic_sub_fetch(&meter->held[memory], bytes, __ATOMIC_RELAXED);
}

bool meter_fit(struct meter *meter, enum memory memory, int64_t bytes, struct error *err) {
    if (!meter_take(meter, memory, bytes, err))
        return false;
    meter_give(meter, memory, bytes);
    return true;
}

void meter_note_lack(struct meter *meter, enum memory memory, int64_t bytes) {
    if (!meter)
        return;
    int64_t total = __atomic_load_n(&meter->held[memory], __ATOMIC_RELAXED) + bytes, none = 0;
    total -= memory == MEMORY_DEVICE ? meter->spare_taken : 0;
    (void)__atomic_compare_exchange_n(&meter->lacked[memory], &none, GREATER(total, 1), false,
                                      __ATOMIC_RELAXED, __ATOMIC_RELAXED);
}

bool meter_is_content(const struct meter *meter, struct error *err) {
    for (enum memory memory = 0; meter && memory < MEMORY_COUNT; memory++)
        if (__atomic_load_n(&meter->lacked[memory], __ATOMIC_RELAXED))
            return FAIL(err, ERROR_MEMORY, NULL, "The job could not get more %s memory.", names[memory]);
    return true;
}

void meter_use(struct meter *meter) {
    in_use = meter;
}

struct meter *meter_in_use(void) {
    return in_use;
}
