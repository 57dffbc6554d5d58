/* Seeded random numbers (SplitMix64), the same on every machine. */
#pragma once
#include <stddef.h>
#include <stdint.h>

struct random {
    uint64_t state;
};

static inline uint64_t random_hash(uint64_t value) {
    value = (value ^ (value >> 30)) * 0xbf58476d1ce4e5b9U;
    value = (value ^ (value >> 27)) * 0x94d049bb133111ebU;
    return value ^ (value >> 31);
}

/* One seed gives an unrelated sequence for each purpose. */
static inline struct random random_start(uint64_t seed, const char *purpose) {
    for (; *purpose; purpose++)
        seed = random_hash(seed + (unsigned char)*purpose);
    return (struct random){seed};
}

static inline uint64_t random_next(struct random *random) {
    return random_hash(random->state += 0x9e3779b97f4a7c15U);
}

static inline uint64_t random_below(struct random *random, uint64_t limit) {
    return (uint64_t)(((unsigned __int128)random_next(random) * limit) >> 64);
}

/* From -1 to 1. */
static inline float random_signed(struct random *random) {
    return (float)(random_next(random) >> 40) * 0x1p-23F - 1;
}
