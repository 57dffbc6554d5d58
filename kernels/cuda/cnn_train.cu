/* The first kernel of a training step, which takes samples forward and back, and the loop over steps. */
#include "kernels/cuda/cnn_forward.cuh"
#include "kernels/cuda/cnn_training.cuh"

enum { THREADS = 512, WARPS = THREADS / WARP, MOST_SAMPLES = 8, COLUMN_TILES = 2 };

/* Its features, hidden units and errors are the samples' records. */
struct training_space : workspace {
    int hidden_errors, score_errors;
    /* [samples][features][the two pooled positions]: the winner's slope, and later its error; 0 for the loser
     */
    int feature_errors;
    product from_scores, from_hidden;
    int tap_pairs;
    divisor tap_tiles;
    char *global;
};

/* This block's part of the filters' gradient. A row of the product is a tap of a spectrum, or the bias, and
 * its inputs are positions, paired as they were pooled. What it reads past the last position is finite, and
 * is multiplied by 0. */
static __device__ __forceinline__ void find_filter_gradients(const cnn_plan &plan,
                                                             const training_space &space, const char *memory,
                                                             int samples, float *gradients) {
    const cnn_layer &layer = plan.layout.filters;
    int lane = threadIdx.x % WARP, pooled = plan.layout.pooled;
#pragma unroll 1
    for (int item = warp_index(); item < space.tap_tiles.value * plan.filter_groups; item += WARPS) {
        int group = item / space.tap_tiles, pair = (item - group * space.tap_tiles.value) * 8 + lane / 4;
        bool is_tap = pair < space.tap_pairs;
        int tap = is_tap ? pair / CONTEXT_SPECTRA * 2 : 0, spectrum = pair % CONTEXT_SPECTRA,
            rows[FILTER_TILES];
#pragma unroll
        for (int tile = 0; tile < FILTER_TILES; tile++)
            rows[tile] =
                min(group * GROUP_FILTERS + tile * 8 + lane / 4, layer.outputs - 1) * pooled + lane % 4;
        float sums[FILTER_TILES][4] = {};
        uint32_t kept = is_tap ? ~0U : 0, ones = is_tap ? 0 : pack_halves(1, 1);
#pragma unroll 1
        for (int sample = 0; sample < samples; sample++) {
            const uint32_t *words = (const uint32_t *)(memory + space.spectra) +
                                    (((sample * CONTEXT_SPECTRA + spectrum) * plan.pitch + tap) >> 1) +
                                    2 * (lane % 4);
            const uint32_t *errors =
                (const uint32_t *)(memory + space.feature_errors) + sample * plan.layout.hidden.inputs;
#pragma unroll 3
            for (int first = 0; first < pooled; first += 8) {
                uint32_t a[4];
#pragma unroll
                for (int half = 0; half < 2; half++) {
                    int place = first + 4 * half;
                    uint32_t even = words[2 * place], odd = words[2 * place + 1];
                    uint32_t exists = place < pooled - lane % 4 ? ~0U : 0;
                    a[2 * half] = ((__byte_perm(even, odd, 0x5410) & kept) | ones) & exists;
                    a[2 * half + 1] = __byte_perm(even, odd, 0x7632) & exists;
                }
#pragma unroll
                for (int tile = 0; tile < FILTER_TILES; tile++)
                    multiply_add(sums[tile], make_uint4(a[0], a[1], a[2], a[3]),
                                 make_uint2(errors[rows[tile] + first], errors[rows[tile] + first + 4]));
            }
        }
        int first_filter = group * GROUP_FILTERS + lane % 4 * 2;
        float *own = gradients + first_filter * layer.stride +
                     (is_tap ? tap * CONTEXT_SPECTRA + spectrum : layer.inputs);
        bool wanted[2] = {pair <= space.tap_pairs, is_tap && tap + 1 < plan.shape.kernel_length};
#pragma unroll
        for (int i = 0; i < FILTER_TILES * 4; i++)
            if (int filter = i / 4 * 8 + i % 2, next = i % 4 / 2;
                wanted[next] & (first_filter + filter < layer.outputs))
                own[filter * layer.stride + next * CONTEXT_SPECTRA] = sums[i / 4][i % 4];
    }
}

/* A warp turns one sample's scores into the loss's derivatives, and returns the loss. */
static __device__ __forceinline__ float find_score_errors(const float *scores, int classes, int label,
                                                          float2 targets, __half *errors) {
    float total = log_total<WARP>(scores, classes), loss = 0;
#pragma unroll 1
    for (int c = threadIdx.x % WARP; c < classes; c += WARP) {
        float target = c == label ? targets.x : targets.y, logarithm = scores[c] - total;
        loss -= target * logarithm;
        errors[c] = __float2half((exp_negative(logarithm) - target) * ERROR_SCALE);
    }
    return lanes_sum<WARP>(loss);
}

/* All that needs no weights. The last block repeats a sample to fill its rows. */
template <bool ON_CHIP>
static __device__ __forceinline__ void load_samples(const training &t, const training_space &space,
                                                    char *memory, const cnn_draw *draws, int samples) {
    if (threadIdx.x < space.samples * CONTEXT_SPECTRA) {
        cnn_draw draw = draws[min((int)threadIdx.x / CONTEXT_SPECTRA, samples - 1)];
        ((int *)(memory + space.sources))[threadIdx.x] =
            draw.sample * CONTEXT_SPECTRA + cnn_turned(threadIdx.x % CONTEXT_SPECTRA, draw.turn);
    }
#pragma unroll 1
    for (int at = space.features - SLACK + threadIdx.x * sizeof(uint4); at < space.scores;
         at += THREADS * sizeof(uint4))
        *(uint4 *)(memory + at) = uint4{};
    __syncthreads();
    start_spectra<ON_CHIP>(t.plan, space, memory, t.args.samples, 0);
    prepare_workspace(t.plan, space, memory);
    end_rows(memory + space.hidden, space.hidden_row, space.samples, t.plan.layout.output);
}

template <bool ON_CHIP>
static __global__ void __launch_bounds__(THREADS, 1)
    sample_kernel(const __grid_constant__ training t, const __grid_constant__ training_space space,
                  int step) {
    const cnn_plan &plan = t.plan;
    char *memory = workspace_memory<ON_CHIP>(space.global, space.bytes);
    __half *features = (__half *)(memory + space.features);
    __half2 *feature_errors = (__half2 *)(memory + space.feature_errors);
    int network = blockIdx.y, warp = warp_index(), feature_count = plan.layout.hidden.inputs,
        row = t.record.size;
    int first = blockIdx.x * space.samples, samples = min(space.samples, t.args.batch - first);
    const uint4 *packed = t.packed + (int64_t)network * plan.words;
    const cnn_draw *draws = t.args.draws + ((int64_t)network * t.args.steps + step) * t.args.batch + first;
    int label = draws[min(warp, samples - 1)].label;
    float2 targets = {cnn_target(true, t.args.rule.label_smoothing, plan.shape.classes),
                      cnn_target(false, t.args.rule.label_smoothing, plan.shape.classes)};
    load_samples<ON_CHIP>(t, space, memory, draws, samples);

    wait_for_previous_kernel();
    let_next_kernel_start();
    start_filters<ON_CHIP>(plan, space, memory, packed, t.args.weights + (int64_t)network * plan.layout.size);
    finish_copies();
    convolve<COLUMN_TILES>(plan, space, memory, [&](int sample, int feature, float value, bool odd_won) {
        features[sample * row + feature] = __float2half(value);
        float slope = cnn_slope(plan.shape.activation, value);
        feature_errors[sample * feature_count + feature] =
            __floats2half2_rn(odd_won ? 0 : slope, odd_won ? slope : 0);
    });
    __syncthreads();
    apply_dense_layers<1>(plan, space, memory, packed);
    if (warp < samples) {
        float loss = find_score_errors((const float *)(memory + space.scores) + warp * space.score_row,
                                       plan.shape.classes, label, targets,
                                       (__half *)(memory + space.score_errors) + warp * row);
        if (threadIdx.x % WARP == 0)
            t.losses[network * t.rows + first + warp] = loss;
    }
    __syncthreads();

    apply_product<1>(
        space, memory, packed, space.from_scores, space.score_errors, row,
        [&](int sample, int unit, float sum) {
            float slope = cnn_slope(plan.shape.activation,
                                    __half2float(((__half *)(memory + space.hidden))[sample * row + unit]));
            ((__half *)(memory + space.hidden_errors))[sample * row + unit] = __float2half(sum * slope);
        });
    uint4 *records = (uint4 *)(t.records + (int64_t)(network * t.rows + first) * row);
#pragma unroll 1
    for (int i = threadIdx.x; i < samples * row / 8; i += THREADS)
        records[i] = ((const uint4 *)features)[i];
    apply_product<1>(space, memory, packed, space.from_hidden, space.hidden_errors, row,
                     [&](int sample, int feature, float sum) {
                         feature_errors[sample * feature_count + feature] *= __float2half2_rn(sum);
                     });
    find_filter_gradients(plan, space, memory, samples,
                          t.filter_gradients +
                              (int64_t)(network * t.blocks + blockIdx.x) * plan.layout.hidden.offset);
}

static record record_of(const cnn_plan &plan) {
    record made = {plan.layout.hidden.stride};
    made.hidden_errors = made.hidden + plan.layout.output.stride;
    made.score_errors = made.hidden_errors + plan.hidden.output_tiles * 16;
    made.size = workspace_row(made.score_errors + plan.output.output_tiles * 16);
    return made;
}

/* Each step zeroes it from the spectra's slack up to the scores. */
static training_space space_of(const training &t, int samples) {
    const cnn_plan &plan = t.plan;
    training_space space = {workspace_begin(plan, samples, samples, WARPS, COLUMN_TILES)};
    space.feature_row = space.hidden_row = t.record.size;
    space.features = workspace_take(&space, sizeof(__half) * samples * t.record.size);
    space.hidden = space.features + sizeof(__half) * t.record.hidden;
    space.hidden_errors = space.features + sizeof(__half) * t.record.hidden_errors;
    space.score_errors = space.features + sizeof(__half) * t.record.score_errors;
    space.feature_errors =
        workspace_take(&space, sizeof(uint32_t) * samples * plan.layout.hidden.inputs + SLACK);
    workspace_add_scores(&space, plan, WARPS);
    space.from_scores =
        product_of(plan.output.transposed, plan.shape.hidden, plan.output.output_tiles, WARPS);
    space.from_hidden =
        product_of(plan.hidden.transposed, plan.layout.hidden.inputs, plan.hidden.output_tiles, WARPS);
    space.tap_pairs = DIVIDE_UP(plan.shape.kernel_length, 2) * CONTEXT_SPECTRA;
    space.tap_tiles = divisor_of(space.tap_pairs / 8 + 1);
    return space;
}

/* Few samples a block make a step short, until the blocks outnumber the multiprocessors. */
static training_space choose_space(const training &t, const cuda_stream *cuda) {
    int blocks = GREATER(1, cuda->processors / t.args.networks);
    int wanted = CLAMP(DIVIDE_UP(t.args.batch, blocks), 2, (int)MOST_SAMPLES);

    for (int samples = wanted; samples; samples--)
        if (training_space space = space_of(t, samples); (size_t)space.bytes <= cuda->shared_limit)
            return space;
    return space_of(t, wanted);
}

/* Points the exchanged arrays into `memory`, and returns their size. */
static size_t place_arrays(training *t, training_space *space, uintptr_t memory, bool on_chip) {
    size_t bytes = 0, networks = t->args.networks;
    auto take = [&](size_t size) { return memory + (bytes += size) - size; };
    t->records = (__half *)take(sizeof(__half) * networks * t->rows * t->record.size);
    t->losses = (float *)take(sizeof(float) * networks * t->rows);
    t->filter_gradients = (float *)take(sizeof(float) * networks * t->blocks * t->plan.layout.hidden.offset);
    space->global = (char *)take(on_chip ? 0 : networks * t->blocks * space->bytes);
    return bytes;
}

static void launch_steps(stream *stream, const training &t, const training_space &space, bool on_chip) {
    auto kernel = on_chip ? sample_kernel<true> : sample_kernel<false>;
    cudaFuncAttributes compiled = {};
    bool ok = cuda_check(stream, cudaFuncGetAttributes(&compiled, kernel)) &&
              cuda_check(stream, cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                                                      cuda_of(stream)->shared_limit));
    /* Kernels that were compiled without the wait must not overlap, and nor may those that share a workspace.
     */
    bool overlaps = on_chip && compiled.ptxVersion >= 90;
    for (int step = 0; ok && step < t.args.steps; step++)
        ok = launch(stream, kernel, dim3(t.blocks, t.args.networks), THREADS, on_chip ? space.bytes : 0,
                    overlaps && step, t, space, step) &&
             cnn_update(stream, t, step, overlaps);
}

void cuda_cnn_train(stream *stream, const cnn_train *args) {
    training t = {*args, cnn_plan_of(args->shape)};
    t.record = record_of(t.plan);
    training_space space = choose_space(t, cuda_of(stream));
    t.blocks = DIVIDE_UP(args->batch, space.samples);
    t.rows = ROUND_UP(args->batch, RECORDS_AT_ONCE);
    bool on_chip = (size_t)space.bytes <= cuda_of(stream)->shared_limit;
    size_t bytes = place_arrays(&t, &space, 0, on_chip);
    void *memory = cuda_scratch(stream, bytes);
    t.packed = cnn_pack(stream, t.plan, args->weights, args->networks);
    if (memory && t.packed &&
        cuda_check(stream, cudaMemsetAsync(memory, 0, bytes, cuda_of(stream)->handle))) {
        (void)place_arrays(&t, &space, (uintptr_t)memory, on_chip);
        launch_steps(stream, t, space, on_chip);
    }
    cuda_scratch_free(stream, t.packed);
    cuda_scratch_free(stream, memory);
}
