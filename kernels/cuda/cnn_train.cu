/* Training on CUDA. A step is two kernels, for any shape and any number of networks: in the first, each block
 * takes a few samples forward and back; in the second, each warp finds one tile's gradient and updates it.
 * Nothing spins on another block, so jobs can share the GPU, and every sum has a fixed order.
 *
 * From compute capability 9.0 each kernel starts while the one before it still runs, and does what it can
 * before waiting for that one's results. */
#include "kernels/cuda/cnn_forward.cuh"

enum { SAMPLE_THREADS = 512, UPDATE_THREADS = 128, MOST_SAMPLES = 8 };
static constexpr float ERROR_SCALE = 64; /* keeps small errors within a half's normal range */

struct training {
    cnn_train args;
    cnn_plan plan;
    workspace space;
    int hidden_errors, score_errors, feature_errors, score_error_row; /* further parts of the workspace */
    int blocks, rows; /* per network; the batch, in whole 16s */
    uint4 *packed;
    char *workspaces;
    /* What the samples leave for the update: [networks][rows][16 * tiles], with zeros after the batch. */
    __half *features, *hidden, *all_hidden_errors, *all_score_errors;
    float *losses;           /* [networks][rows] */
    float *filter_gradients; /* [networks][blocks][filters][stride] */
};

static __device__ __forceinline__ void let_next_kernel_start() {
#if __CUDA_ARCH__ >= 900
    asm volatile("griddepcontrol.launch_dependents;");
#endif
}

static __device__ __forceinline__ void wait_for_previous_kernel() {
#if __CUDA_ARCH__ >= 900
    asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

static __device__ __forceinline__ void publish_rows(__half *to, int tiles, int64_t first_row,
                                                    const void *from, int from_row, int samples) {
    for (int sample = 0; sample < samples; sample++)
        for (int i = threadIdx.x; i < tiles * 2; i += SAMPLE_THREADS)
            ((uint4 *)(to + (first_row + sample) * tiles * 16))[i] =
                ((const uint4 *)((const __half *)from + sample * from_row))[i];
}

/* This block's part of the filters' gradient. A row of the product is a tap of a spectrum, or the bias; its
 * places are positions, paired as they were pooled, so that each word of `errors` has one half that is 0. */
static __device__ __forceinline__ void find_filter_gradients(const cnn_plan &plan, const __half *spectra,
                                                             const uint32_t *errors, int samples,
                                                             float *gradients) {
    enum { TILES = 3 };
    const cnn_layer &layer = plan.layout.filters;
    int lane = threadIdx.x % WARP, pooled = plan.layout.pooled;
    int pairs = DIVIDE_UP(plan.shape.kernel_length, 2) * CONTEXT_SPECTRA, row_tiles = pairs / 8 + 1;
    for (int item = threadIdx.x / WARP; item < row_tiles * DIVIDE_UP(layer.outputs, 8 * TILES);
         item += SAMPLE_THREADS / WARP) {
        int pair = item % row_tiles * 8 + lane / 4, first_filter = item / row_tiles * 8 * TILES;
        int tap = pair / CONTEXT_SPECTRA * 2, spectrum = pair % CONTEXT_SPECTRA;
        float sums[TILES][4] = {};
        for (int sample = 0; sample < samples; sample++) {
            const uint32_t *words =
                (const uint32_t *)(spectra + (sample * CONTEXT_SPECTRA + spectrum) * plan.pitch +
                                   (pair < pairs ? tap : 0));
#pragma unroll 3
            for (int first = 0; first < pooled; first += 8) {
                uint32_t a[4], b[TILES][2];
#pragma unroll
                for (int half = 0; half < 2; half++) {
                    int place = first + lane % 4 + 4 * half, inside = min(place, pooled - 1);
                    uint32_t even = words[2 * inside], odd = words[2 * inside + 1];
                    a[2 * half] = pair < pairs ? __byte_perm(even, odd, 0x5410) : pack_halves(1, 1);
                    a[2 * half + 1] = __byte_perm(even, odd, 0x7632);
#pragma unroll
                    for (int tile = 0; tile < TILES; tile++) {
                        int filter = min(first_filter + tile * 8 + lane / 4, layer.outputs - 1);
                        b[tile][half] =
                            place < pooled
                                ? errors[sample * plan.layout.hidden.inputs + filter * pooled + place]
                                : 0;
                    }
                }
#pragma unroll
                for (int tile = 0; tile < TILES; tile++)
                    multiply_add(sums[tile], make_uint4(a[0], a[1], a[2], a[3]),
                                 make_uint2(b[tile][0], b[tile][1]));
            }
        }
#pragma unroll
        for (int i = 0; i < TILES * 4; i++) {
            int filter = first_filter + i / 4 * 8 + lane % 4 * 2 + i % 2, next = i % 4 / 2;
            bool is_weight = pair < pairs && tap + next < plan.shape.kernel_length,
                 is_bias = pair == pairs && !next;
            if (filter < layer.outputs && (is_weight || is_bias))
                gradients[filter * layer.stride +
                          (is_bias ? layer.inputs : (tap + next) * CONTEXT_SPECTRA + spectrum)] =
                    sums[i / 4][i % 4];
        }
    }
}

/* A warp turns one sample's scores into the loss's derivatives, and returns the loss. */
static __device__ __forceinline__ float find_score_errors(const training &t, const float *scores, int label,
                                                          __half *errors) {
    int classes = t.plan.shape.classes;
    float total = log_total<WARP>(scores, classes), loss = 0;
    for (int c = threadIdx.x % WARP; c < t.plan.output.output_tiles * 16; c += WARP) {
        float target = c < classes ? cnn_target(c == label, t.args.rule.label_smoothing, classes) : 0;
        float logarithm = c < classes ? scores[c] - total : 0;
        loss -= target * logarithm;
        errors[c] = __float2half(c < classes ? (exp_negative(logarithm) - target) * ERROR_SCALE : 0);
    }
    return lanes_sum<WARP>(loss);
}

template <bool ON_CHIP>
static __global__ void __launch_bounds__(SAMPLE_THREADS, 1)
    sample_kernel(const __grid_constant__ training t, int step) {
    const cnn_plan &plan = t.plan;
    const workspace &space = t.space;
    char *memory = workspace_memory<ON_CHIP>(t.workspaces, space.bytes);
    __half *features = (__half *)(memory + space.features), *hidden = (__half *)(memory + space.hidden);
    __half *hidden_errors = (__half *)(memory + t.hidden_errors),
           *score_errors = (__half *)(memory + t.score_errors);
    uint32_t *feature_errors = (uint32_t *)(memory + t.feature_errors);
    int network = blockIdx.y, warp = threadIdx.x / WARP, feature_count = plan.layout.hidden.inputs;
    int first = blockIdx.x * space.samples, samples = min(space.samples, t.args.batch - first);
    int64_t first_row = (int64_t)network * t.rows + first;
    const uint4 *packed = t.packed + (int64_t)network * plan.words;
    /* The last block repeats a sample to fill its rows, and publishes only the real ones. */
    const cnn_draw *draws = t.args.draws + ((int64_t)network * t.args.steps + step) * t.args.batch + first;
    int label = draws[min(warp, samples - 1)].label;
    stage_spectra(plan, space, memory, space.samples * CONTEXT_SPECTRA, [&](int index) {
        cnn_draw draw = draws[min(index / CONTEXT_SPECTRA, samples - 1)];
        return t.args.samples +
               ((int64_t)draw.sample * CONTEXT_SPECTRA + cnn_turned(index % CONTEXT_SPECTRA, draw.turn)) *
                   plan.pitch;
    });
    prepare_workspace(plan, space, memory);
    for (int i = threadIdx.x; i < space.samples * space.hidden_row; i += SAMPLE_THREADS)
        hidden_errors[i] = __float2half(0);

    wait_for_previous_kernel();
    let_next_kernel_start();
    load_filters(plan, space, memory, packed, t.args.weights + (int64_t)network * plan.layout.size);
    __syncthreads();
    convolve<1>(plan, space, memory, space.samples, [&](int sample, int feature, float value, bool odd_won) {
        features[sample * space.feature_row + feature] = __float2half(value);
        feature_errors[sample * feature_count + feature] = odd_won ? 16 : 0; /* the shift for its error */
    });
    __syncthreads();
    publish_rows(t.features, plan.hidden.input_tiles, first_row, features, space.feature_row, samples);
    apply_dense_layers<1>(plan, space, memory, packed);
    if (warp < space.samples) {
        float loss = find_score_errors(t, (const float *)(memory + space.scores) + warp * space.score_row,
                                       label, score_errors + warp * t.score_error_row);
        if (warp < samples && threadIdx.x % WARP == 0)
            t.losses[first_row + warp] = loss;
    }
    __syncthreads();

    apply_tiles<1>(space, memory, packed + plan.output.transposed, plan.shape.hidden,
                   plan.output.output_tiles, score_errors, t.score_error_row,
                   [&](int sample, int unit, float sum) {
                       int at = sample * space.hidden_row + unit;
                       hidden_errors[at] =
                           __float2half(sum * cnn_slope(plan.shape.activation, __half2float(hidden[at])));
                   });
    apply_tiles<1>(space, memory, packed + plan.hidden.transposed, feature_count, plan.hidden.output_tiles,
                   hidden_errors, space.hidden_row, [&](int sample, int feature, float sum) {
                       float slope = cnn_slope(plan.shape.activation,
                                               __half2float(features[sample * space.feature_row + feature]));
                       uint32_t &word = feature_errors[sample * feature_count + feature];
                       word = pack_halves(sum * slope, 0) << word;
                   });
    publish_rows(t.hidden, plan.output.input_tiles, first_row, hidden, space.hidden_row, samples);
    publish_rows(t.all_hidden_errors, plan.hidden.output_tiles, first_row, hidden_errors, space.hidden_row,
                 samples);
    publish_rows(t.all_score_errors, plan.output.output_tiles, first_row, score_errors, t.score_error_row,
                 samples);
    find_filter_gradients(plan, (const __half *)(memory + space.spectra), feature_errors, samples,
                          t.filter_gradients +
                              ((int64_t)network * t.blocks + blockIdx.x) * plan.layout.hidden.offset);
}

/* Four consecutive weights with their moments, fetched while the samples are still under way. */
struct four_weights {
    int64_t at;
    float4 weights, first, second;
};

static __device__ __forceinline__ four_weights fetch_weights(const training &t, int at) {
    four_weights four = {at < 0 ? -1 : (int64_t)blockIdx.y * t.plan.layout.size + at};
    if (at >= 0) {
        four.weights = __ldcg((const float4 *)(t.args.weights + four.at));
        four.first = __ldcg((const float4 *)(t.args.first_moments + four.at));
        four.second = __ldcg((const float4 *)(t.args.second_moments + four.at));
    }
    return four;
}

static __device__ __forceinline__ void descend(const training &t, const cnn_step &step, float rate,
                                               four_weights &four, float4 sums) {
    if (four.at < 0)
        return;
    float scale = 1 / (ERROR_SCALE * t.args.batch);
    four.weights.x = cnn_descend(&step, rate, four.weights.x, sums.x * scale, &four.first.x, &four.second.x);
    four.weights.y = cnn_descend(&step, rate, four.weights.y, sums.y * scale, &four.first.y, &four.second.y);
    four.weights.z = cnn_descend(&step, rate, four.weights.z, sums.z * scale, &four.first.z, &four.second.z);
    four.weights.w = cnn_descend(&step, rate, four.weights.w, sums.w * scale, &four.first.w, &four.second.w);
    *(float4 *)(t.args.weights + four.at) = four.weights;
    *(float4 *)(t.args.first_moments + four.at) = four.first;
    *(float4 *)(t.args.second_moments + four.at) = four.second;
}

/* The gradient is errors' transpose times inputs, over the batch. Transposing the operands permutes rows and
 * places just as the packed tiles do. */
static __device__ __forceinline__ void update_tile(const training &t, const cnn_step &step, float rate,
                                                   int index, uint4 *packed) {
    enum { AHEAD = 8 };
    owned_tile tile = own_tile(t.plan, index);
    four_weights upper = fetch_weights(t, tile.at[0]), lower = fetch_weights(t, tile.at[1]);
    int lane = threadIdx.x % WARP, error_row = tile.packed.output_tiles * 4,
        input_row = tile.packed.input_tiles * 4;
    int64_t row = (int64_t)blockIdx.y * t.rows + lane / 4;
    const uint2 *errors = (const uint2 *)(tile.is_hidden ? t.all_hidden_errors : t.all_score_errors) +
                          row * error_row + tile.output_tile * 4 + lane % 4;
    const uint2 *inputs = (const uint2 *)(tile.is_hidden ? t.features : t.hidden) + row * input_row +
                          tile.input_tile * 4 + lane % 4;
    float sums[2][4] = {};
    wait_for_previous_kernel();
    for (int first = 0; first < t.rows; first += 16 * AHEAD) {
        uint2 a[2 * AHEAD], b[2 * AHEAD];
#pragma unroll
        for (int i = 0; i < 2 * AHEAD; i++)
            if (first + 8 * i < t.rows) {
                a[i] = __ldcg(errors + (int64_t)(first + 8 * i) * error_row);
                b[i] = __ldcg(inputs + (int64_t)(first + 8 * i) * input_row);
            }
#pragma unroll
        for (int i = 0; i < 2 * AHEAD; i += 2)
            if (first + 8 * i < t.rows) {
                uint4 operand = {transpose_halves(a[i].x), transpose_halves(a[i].y),
                                 transpose_halves(a[i + 1].x), transpose_halves(a[i + 1].y)};
                multiply_add(sums[0], operand,
                             make_uint2(transpose_halves(b[i].x), transpose_halves(b[i + 1].x)));
                multiply_add(sums[1], operand,
                             make_uint2(transpose_halves(b[i].y), transpose_halves(b[i + 1].y)));
            }
    }
    descend(t, step, rate, upper, make_float4(sums[0][0], sums[0][1], sums[1][0], sums[1][1]));
    descend(t, step, rate, lower, make_float4(sums[0][2], sums[0][3], sums[1][2], sums[1][3]));
    pack_tile(packed, tile.packed, tile.output_tile, tile.input_tile, upper.weights, lower.weights);
}

/* A warp takes 16 weights; eight adjacent lanes share the blocks' parts of four of them. */
static __device__ __forceinline__ void update_filters(const training &t, const cnn_step &step, float rate,
                                                      int index, uint4 *packed) {
    int lane = threadIdx.x % WARP, at = index * 16 + lane / 8 * 4, size = t.plan.layout.hidden.offset;
    four_weights four = fetch_weights(t, at);
    const float *parts = t.filter_gradients + (int64_t)blockIdx.y * t.blocks * size + at;
    float4 sums = {};
    wait_for_previous_kernel();
#pragma unroll 8
    for (int block = lane % 8; block < t.blocks; block += 8) {
        float4 part = __ldcg((const float4 *)(parts + (int64_t)block * size));
        sums = make_float4(sums.x + part.x, sums.y + part.y, sums.z + part.z, sums.w + part.w);
    }
    sums =
        make_float4(lanes_sum<8>(sums.x), lanes_sum<8>(sums.y), lanes_sum<8>(sums.z), lanes_sum<8>(sums.w));
    if (lane % 8)
        return;
    descend(t, step, rate, four, sums);
    pack_filter_weight(packed, t.plan, at, four.weights.x);
    pack_filter_weight(packed, t.plan, at + 1, four.weights.y);
    pack_filter_weight(packed, t.plan, at + 2, four.weights.z);
    pack_filter_weight(packed, t.plan, at + 3, four.weights.w);
}

static __host__ __device__ __forceinline__ int update_warps(const cnn_plan &plan) {
    return dense_tiles(plan) + plan.layout.hidden.offset / 16 + 1;
}

static __global__ void __launch_bounds__(UPDATE_THREADS)
    update_kernel(const __grid_constant__ training t, int step_index, const cnn_step step) {
    let_next_kernel_start();
    int index = (blockIdx.x * UPDATE_THREADS + threadIdx.x) / WARP,
        turn = step_index * t.args.networks + blockIdx.y;
    uint4 *packed = t.packed + (int64_t)blockIdx.y * t.plan.words;
    if (index < dense_tiles(t.plan)) {
        update_tile(t, step, t.args.rates[turn], index, packed);
    } else if (index < update_warps(t.plan) - 1) {
        update_filters(t, step, t.args.rates[turn], index - dense_tiles(t.plan), packed);
    } else if (index == update_warps(t.plan) - 1) {
        wait_for_previous_kernel();
        float sum = 0;
#pragma unroll 4
        for (int i = threadIdx.x % WARP; i < t.args.batch; i += WARP)
            sum += __ldcg(t.losses + (int64_t)blockIdx.y * t.rows + i);
        sum = lanes_sum<WARP>(sum);
        if (threadIdx.x % WARP == 0)
            t.args.losses[turn] = sum / t.args.batch;
    }
}

static void plan_workspace(training *t, int samples) {
    t->space = workspace_of(t->plan, samples, samples, SAMPLE_THREADS / WARP, true);
    t->score_error_row = workspace_row(t->plan.output.output_tiles * 16);
    t->hidden_errors = workspace_take(&t->space, sizeof(__half) * samples * t->space.hidden_row);
    t->score_errors = workspace_take(&t->space, sizeof(__half) * samples * t->score_error_row);
    t->feature_errors = workspace_take(&t->space, sizeof(uint32_t) * samples * t->plan.layout.hidden.inputs);
    t->blocks = DIVIDE_UP(t->args.batch, samples);
}

/* Few samples a block make a step short, until the blocks outnumber the multiprocessors. Returns whether
 * the workspace fits on chip. */
static bool choose_workspace(training *t, const cuda_stream *cuda) {
    int blocks = GREATER(1, cuda->processors / t->args.networks);
    int wanted = CLAMP(DIVIDE_UP(t->args.batch, blocks), 2, (int)MOST_SAMPLES);
    if (getenv("TUNE_S"))
        wanted = atoi(getenv("TUNE_S"));
    for (int samples = wanted; samples; samples--) {
        plan_workspace(t, samples);
        if ((size_t)t->space.bytes <= cuda->shared_limit)
            return true;
    }
    plan_workspace(t, wanted);
    return false;
}

/* Points the exchanged arrays into `memory`, and returns their size. */
static size_t place_arrays(training *t, char *memory, bool on_chip) {
    size_t bytes = 0, networks = t->args.networks, tile_column = sizeof(__half) * 16 * networks * t->rows;
    auto take = [&](size_t size) { return memory + (bytes += size) - size; };
    t->features = (__half *)take(tile_column * t->plan.hidden.input_tiles);
    t->hidden = (__half *)take(tile_column * t->plan.output.input_tiles);
    t->all_hidden_errors = (__half *)take(tile_column * t->plan.hidden.output_tiles);
    t->all_score_errors = (__half *)take(tile_column * t->plan.output.output_tiles);
    t->losses = (float *)take(sizeof(float) * networks * t->rows);
    t->filter_gradients = (float *)take(sizeof(float) * networks * t->blocks * t->plan.layout.hidden.offset);
    t->workspaces = take(on_chip ? 0 : networks * t->blocks * t->space.bytes);
    return bytes;
}

static void launch_steps(stream *stream, const training &t, bool on_chip) {
    const cuda_stream *cuda = cuda_of(stream);
    auto samples = on_chip ? sample_kernel<true> : sample_kernel<false>;
    cudaLaunchAttribute overlap = {cudaLaunchAttributeProgrammaticStreamSerialization};
    overlap.val.programmaticStreamSerializationAllowed = 1;
    cudaLaunchConfig_t sampling = {dim3(t.blocks, t.args.networks),
                                   dim3(SAMPLE_THREADS),
                                   (size_t)(on_chip ? t.space.bytes : 0),
                                   cuda->handle,
                                   &overlap,
                                   0};
    cudaLaunchConfig_t updating = {
        dim3(DIVIDE_UP(update_warps(t.plan) * WARP, UPDATE_THREADS), t.args.networks),
        dim3(UPDATE_THREADS),
        0,
        cuda->handle,
        &overlap,
        0};
    /* Kernels that were compiled without the wait must not overlap, and nor may those that share a workspace.
     */
    cudaFuncAttributes compiled;
    bool ok = cuda_check(stream, cudaFuncGetAttributes(&compiled, samples)) &&
              cuda_check(stream, cudaFuncSetAttribute(samples, cudaFuncAttributeMaxDynamicSharedMemorySize,
                                                      cuda->shared_limit));
    for (int step = 0; ok && step < t.args.steps; step++) {
        ok = cuda_check(stream, cudaLaunchKernelEx(&sampling, samples, t, step));
        sampling.numAttrs = updating.numAttrs =
            on_chip && compiled.ptxVersion >= 90 && !getenv("TUNE_NO_PDL");
        ok = ok &&
             cuda_check(stream, cudaLaunchKernelEx(&updating, update_kernel, t, step,
                                                   cnn_step_at(&t.args.rule, t.args.steps_before + step)));
    }
}

void cuda_cnn_train(stream *stream, const cnn_train *args) {
    training t = {*args, cnn_plan_of(args->shape)};
    t.rows = ROUND_UP(args->batch, 16);
    bool on_chip = choose_workspace(&t, cuda_of(stream));
    size_t bytes = place_arrays(&t, NULL, on_chip);
    char *memory = (char *)cuda_scratch(stream, bytes);
    t.packed = cnn_pack(stream, t.plan, args->weights, args->networks);
    if (memory && t.packed &&
        cuda_check(stream, cudaMemsetAsync(memory, 0, bytes, cuda_of(stream)->handle))) {
        (void)place_arrays(&t, memory, on_chip);
        launch_steps(stream, t, on_chip);
    }
    cuda_scratch_free(stream, t.packed);
    cuda_scratch_free(stream, memory);
}
