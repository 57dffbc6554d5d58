#include "kernels/cpu/cpu.h"

EVERYWHERE void normalise(const struct chip_form *form, float *sample, int count) {
    float mean = 0, squares = 0;
    if (form->normalisation == CHIP_STANDARD) {
#pragma omp simd reduction(+ : mean)
        for (int i = 0; i < count; i++)
            mean += sample[i];
        mean /= (float)count;
    }
#pragma omp simd reduction(+ : squares)
    for (int i = 0; i < count; i++)
        squares += (sample[i] - mean) * (sample[i] - mean);
    float scale = chip_scale(form, squares);
    for (int i = 0; i < count; i++)
        sample[i] = (sample[i] - mean) * scale;
}

CPU_CLONES static void sample_chip(struct chip_form form, const float *window, float *sample) {
    size_t side = chip_side(&form), crop = form.crop;
    for (int copy = 0; copy < chip_copies(&form); copy++, sample += crop * crop) {
        for (size_t y = 0; y < crop; y++)
            memcpy(sample + y * crop, window + chip_copy_start(&form, copy) + y * side,
                   sizeof *sample * crop);
        normalise(&form, sample, (int)(crop * crop));
    }
}

void cpu_chips_sample(struct stream *stream, const struct chips_sample *args) {
    (void)stream;
    const struct chip_form *form = &args->form;
    size_t window = (size_t)chip_side(form) * chip_side(form);
    size_t samples = (size_t)chip_copies(form) * form->crop * form->crop;
#pragma omp parallel for if (args->count > 16)
    for (int chip = 0; chip < args->count; chip++)
        sample_chip(*form, args->windows + window * chip * args->step, args->samples + samples * chip);
}
