/* A sweep is sequential within a row, so rows lie side by side in the vector registers. */
#include "kernels/cpu/cpu.h"

enum { LANES = 64 };

CPU_CLONES static void descend(const struct nmf_descend *args, size_t first) {
    _Alignas(64) float factors[NMF_MAX_COMPONENTS][LANES], products[NMF_MAX_COMPONENTS][LANES];
    size_t components = args->components, lanes = LESSER(LANES, args->rows - first);
    for (size_t lane = 0; lane < LANES; lane++)
        for (size_t k = 0; k < components; k++) {
            factors[k][lane] = lane < lanes ? args->factors[(first + lane) * components + k] : 0;
            products[k][lane] = lane < lanes ? args->products[(first + lane) * components + k] : 0;
        }
    for (int sweep = 0; sweep < args->sweeps; sweep++)
        for (size_t k = 0; k < components; k++) {
            const float *gram = args->gram + k * components;
            float slopes[LANES], inverse = nmf_inverse(gram[k]);
            memcpy(slopes, products[k], sizeof slopes);
            for (size_t other = 0; other < components; other++)
#pragma omp simd
                for (int lane = 0; lane < LANES; lane++)
                    slopes[lane] -= gram[other] * factors[other][lane];
            for (int lane = 0; lane < LANES; lane++)
                factors[k][lane] = nmf_best(factors[k][lane], slopes[lane], inverse);
        }
    for (size_t lane = 0; lane < lanes; lane++)
        for (size_t k = 0; k < components; k++)
            args->factors[(first + lane) * components + k] = factors[k][lane];
}

void cpu_nmf_descend(struct stream *stream, const struct nmf_descend *args) {
    (void)stream;
#pragma omp parallel for schedule(dynamic) if (args->rows > LANES)
    for (int first = 0; first < args->rows; first += LANES)
        descend(args, first);
}
