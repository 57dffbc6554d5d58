#include "kernels/cpu/cpu.h"

CPU_CLONES static void decide_row(const struct decide_classes *args, int row) {
    for (int x = 0; x < args->window.width; x++)
        decide_pixel(args, x, row);
}

void cpu_decide_classes(struct stream *stream, const struct decide_classes *args) {
    (void)stream;
#pragma omp parallel for schedule(dynamic)
    for (int row = 0; row < args->rows; row++)
        decide_row(args, row);
}
