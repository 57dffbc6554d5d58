/* The spectra operations on the CPU. Work is shared out in runs of one row's pixels. */
#include "kernels/cpu/cpu.h"

enum { RUN = 64 };

/* Reads along whichever axis the strip stores contiguously. */
#define STANDARDISE(identifier, c_type, name)                                                               \
    CPU_CLONES static void standardise_##identifier(const struct spectra_standardise *args, int row, int x, \
                                                    int count, half_bits *restrict out,                     \
                                                    uint8_t *restrict valid) {                              \
        struct strides strides = strip_strides(&args->strip);                                               \
        const c_type *in = (const c_type *)args->strip.data + row * strides.y + x * strides.x;              \
        int bands = args->window.bands, pitch = args->window.pitch;                                         \
        for (int band = 0; band < bands; band++) {                                                          \
            const struct band_scaling scaling = args->scaling[band];                                        \
            const c_type *samples = in + scaling.source * strides.band;                                     \
            c_type run[RUN] = {0};                                                                          \
            half_bits values[RUN];                                                                          \
            for (int i = 0; i < count; i++)                                                                 \
                run[i] = samples[i * strides.x];                                                            \
            for (int i = 0; i < RUN; i++) {                                                                 \
                bool is_valid;                                                                              \
                values[i] = spectra_value((double)run[i], &scaling, &is_valid);                             \
                valid[i] &= is_valid;                                                                       \
            }                                                                                               \
            for (int i = 0; i < count; i++)                                                                 \
                out[i * pitch + band] = values[i];                                                          \
        }                                                                                                   \
    }
SAMPLE_TYPES(STANDARDISE)

static void standardise_run(const struct spectra_standardise *args, int row, int x) {
    const struct window *window = &args->window;
    int count = LESSER(RUN, window->width - x);
    int64_t place = window_place(window, x, args->first_row + row);
    half_bits *out = window->spectra + place * window->pitch;
    uint8_t valid[RUN];
    memset(valid, 1, sizeof valid);
    memset(out, 0, sizeof *out * count * window->pitch);
    switch (args->strip.type) {
#define X(identifier, c_type, name)                                \
    case identifier:                                               \
        standardise_##identifier(args, row, x, count, out, valid); \
        break;
        SAMPLE_TYPES(X)
#undef X
    }
    struct strides strides = strip_strides(&args->strip);
    for (int i = 0; i < count; i++)
        window->valid[place + i] = valid[i] && !spectra_is_fill(args, row * strides.y + (x + i) * strides.x);
}

void cpu_spectra_standardise(struct stream *stream, const struct spectra_standardise *args) {
    (void)stream;
#pragma omp parallel for collapse(2) schedule(dynamic, 4)
    for (int row = 0; row < (int)args->strip.rows; row++)
        for (int x = 0; x < args->window.width; x += RUN)
            standardise_run(args, row, x);
}

CPU_CLONES static void accumulate_column(const struct spectra_accumulate *args, int x) {
    static const uint32_t none[SPECTRA_MAX_BANDS + 16];
    const struct window window = args->window;
    for (int y = args->first_row; y < args->first_row + args->rows; y++) {
        int64_t place = window_place(&window, x, y);
        const uint32_t *above = y ? window.sums + window_place(&window, x, y - 1) * window.pitch : none;
        const half_bits *spectrum = window.spectra + place * window.pitch;
        uint32_t *sums = window.sums + place * window.pitch, valid = window.valid[place];
        for (int band = 0; band < window.pitch; band++)
            sums[band] = above[band] + valid * spectra_addend(spectrum[band], band == window.bands);
    }
}

void cpu_spectra_accumulate(struct stream *stream, const struct spectra_accumulate *args) {
    (void)stream;
#pragma omp parallel for schedule(dynamic, 16)
    for (int x = 0; x < args->window.width; x++)
        accumulate_column(args, x);
}

CPU_CLONES static void project_row(const struct spectra_project *args, int y) {
    const struct window window = args->window;
    float spectrum[SPECTRA_MAX_BANDS];
    for (int x = 0; x < window.width; x++) {
        int64_t place = window_place(&window, x, y);
        for (int band = 0; band < window.bands; band++)
            spectrum[band] = half_to_float(window.spectra[place * window.pitch + band]);
        for (int64_t k = 0; k < GUIDE_COMPONENTS; k++) {
            float sum = 0;
#pragma omp simd reduction(+ : sum)
            for (int band = 0; band < window.bands; band++)
                sum += spectrum[band] * args->basis[k * window.pitch + band];
            args->guide[k * window.capacity * window.width + place] = sum;
        }
    }
}

void cpu_spectra_project(struct stream *stream, const struct spectra_project *args) {
    (void)stream;
#pragma omp parallel for schedule(dynamic)
    for (int row = 0; row < args->rows; row++)
        project_row(args, args->first_row + row);
}

CPU_CLONES static void gather_run(const struct spectra_gather args, int first, int spectrum) {
    struct square square = {.radius = context_radius(spectrum)};
    uint32_t sum[SPECTRA_MAX_BANDS + 16];
    for (int i = first; i < LESSER(first + RUN, args.pixels.count); i++)
        gather_bands(&args, pixels_at(&args.pixels, &args.window, i), spectrum, &square, sum,
                     args.window.pitch,
                     args.samples + ((int64_t)i * CONTEXT_SPECTRA + spectrum) * args.window.pitch);
}

void cpu_spectra_gather(struct stream *stream, const struct spectra_gather *args) {
    (void)stream;
#pragma omp parallel for schedule(dynamic)
    for (int first = 0; first < args->pixels.count; first += RUN)
        for (int spectrum = 0; spectrum < CONTEXT_SPECTRA; spectrum++)
            gather_run(*args, first, spectrum);
}
