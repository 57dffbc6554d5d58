/* The probe on the CPU. */
#include "kernels/cpu/cpu.h"

CPU_CLONES static void square(int64_t *squares, int64_t count) {
#pragma omp parallel for
    for (int64_t i = 0; i < count; i++)
        squares[i] = i * i;
}

void cpu_probe(struct stream *stream, const struct probe *args) {
    (void)stream;
    square(args->squares, args->count);
}
