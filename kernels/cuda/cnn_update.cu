/* The second kernel of a training step: gradients over the batch, new weights, and their packed copies. */
#include "kernels/cuda/cnn_training.cuh"

enum { THREADS = 128 };

/* Weights with their moments, which are fetched while the samples are still under way. */
template <int COUNT> struct weights {
    struct alignas(COUNT * sizeof(float)) run {
        float values[COUNT];
    };
    run now = {}, first = {}, second = {};
    int64_t at; /* -1 for none */

    __device__ __forceinline__ weights(const training &t, int index)
        : at(index < 0 ? -1 : (int64_t)blockIdx.y * t.plan.layout.size + index) {
        if (at >= 0) {
            now = fetch(t.args.weights + at);
            first = fetch(t.args.first_moments + at);
            second = fetch(t.args.second_moments + at);
        }
    }

    static __device__ __forceinline__ run fetch(const float *from) {
        if constexpr (COUNT == 4) {
            float4 four = __ldcg((const float4 *)from);
            return {four.x, four.y, four.z, four.w};
        } else {
            return {__ldcg(from)};
        }
    }

    __device__ __forceinline__ void descend(const training &t, const cnn_step &step, float rate, run sums) {
        if (at < 0)
            return;
        float scale = __fdividef(1, ERROR_SCALE * t.args.batch);
#pragma unroll
        for (int i = 0; i < COUNT; i++)
            now.values[i] = cnn_descend(&step, rate, now.values[i], sums.values[i] * scale, &first.values[i],
                                        &second.values[i]);
        *(run *)(t.args.weights + at) = now;
        *(run *)(t.args.first_moments + at) = first;
        *(run *)(t.args.second_moments + at) = second;
    }
};

/* The gradient is the errors' transpose times the inputs. Transposing the operands permutes rows and inputs
 * just as the packed tiles do. */
static __device__ __forceinline__ void update_tile(const training &t, const cnn_step &step, float rate,
                                                   int index, uint4 *packed) {
    enum { EIGHTS = RECORDS_AT_ONCE / 8 };
    owned_tile tile = own_tile(t.plan, index);
    weights<4> upper(t, tile.at[0]), lower(t, tile.at[1]);
    int lane = threadIdx.x % WARP;
    const __half *record =
        t.records + ((int64_t)blockIdx.y * t.rows + lane / 4) * t.record.size + lane % 4 * 4;
    const __half *errors =
        record + (tile.is_hidden ? t.record.hidden_errors : t.record.score_errors) + tile.output_tile * 16;
    const __half *inputs = record + (tile.is_hidden ? 0 : t.record.hidden) + tile.input_tile * 16;
    float sums[2][4] = {};
    wait_for_previous_kernel();
#pragma unroll 1
    for (int first = 0; first < t.rows; first += RECORDS_AT_ONCE) {
        uint2 a[EIGHTS], b[EIGHTS];
#pragma unroll
        for (int i = 0; i < EIGHTS; i++, errors += 8 * t.record.size, inputs += 8 * t.record.size) {
            a[i] = __ldcg((const uint2 *)errors);
            b[i] = __ldcg((const uint2 *)inputs);
        }
#pragma unroll
        for (int i = 0; i < EIGHTS; i += 2) {
            uint4 operand = {transpose_halves(a[i].x), transpose_halves(a[i].y), transpose_halves(a[i + 1].x),
                             transpose_halves(a[i + 1].y)};
            multiply_add(sums[0], operand,
                         make_uint2(transpose_halves(b[i].x), transpose_halves(b[i + 1].x)));
            multiply_add(sums[1], operand,
                         make_uint2(transpose_halves(b[i].y), transpose_halves(b[i + 1].y)));
        }
    }
    upper.descend(t, step, rate, {sums[0][0], sums[0][1], sums[1][0], sums[1][1]});
    lower.descend(t, step, rate, {sums[0][2], sums[0][3], sums[1][2], sums[1][3]});
    pack_tile(packed, tile, *(float4 *)&upper.now, *(float4 *)&lower.now);
}

/* A warp takes eight weights. Four lanes share the blocks' parts of each, and two of them pack it. */
static __device__ __forceinline__ void update_filters(const training &t, const cnn_step &step, float rate,
                                                      int index, uint4 *packed) {
    enum { AT_ONCE = 16 };
    int lane = threadIdx.x % WARP, at = index * 8 + lane / 4, size = t.plan.layout.hidden.offset;
    weights<1> weight(t, lane % 4 ? -1 : at);
    int place = lane % 4 < 2 ? packed_filter_place(t.plan, at, lane % 2) : -1;
    const float *parts = t.filter_gradients + ((int64_t)blockIdx.y * t.blocks + lane % 4) * size + at;
    float sum = 0;
    wait_for_previous_kernel();
#pragma unroll 1
    for (int left = t.blocks - lane % 4; left > 0; left -= 4 * AT_ONCE) {
        float part[AT_ONCE];
#pragma unroll
        for (int i = 0; i < AT_ONCE; i++, parts += 4 * size)
            part[i] = 4 * i < left ? __ldcg(parts) : 0;
#pragma unroll
        for (int i = 0; i < AT_ONCE; i++)
            sum += part[i];
    }
    weight.descend(t, step, rate, {lanes_sum<4>(sum)});
    float updated = __shfl_sync(WHOLE_WARP, weight.now.values[0], 0, 4);
    if (place >= 0)
        ((__half *)packed)[place] = __float2half(updated);
}

static __device__ __forceinline__ void average_losses(const training &t, float *mean) {
    float sum = 0;
    wait_for_previous_kernel();
#pragma unroll 4
    for (int i = threadIdx.x % WARP; i < t.rows; i += WARP)
        sum += __ldcg(t.losses + (int64_t)blockIdx.y * t.rows + i);
    sum = lanes_sum<WARP>(sum);
    if (threadIdx.x % WARP == 0)
        *mean = __fdividef(sum, t.args.batch);
}

static __host__ __device__ __forceinline__ int warps_of(const cnn_plan &plan) {
    return dense_tiles(plan) + plan.layout.hidden.offset / 8 + 1;
}

static __global__ void __launch_bounds__(THREADS, 4)
    update_kernel(const __grid_constant__ training t, int step_index, const cnn_step step) {
    let_next_kernel_start();
    int index = (blockIdx.x * THREADS + threadIdx.x) / WARP, turn = step_index * t.args.networks + blockIdx.y;
    uint4 *packed = t.packed + (int64_t)blockIdx.y * t.plan.words;
    if (index < dense_tiles(t.plan))
        update_tile(t, step, t.args.rates[turn], index, packed);
    else if (index < warps_of(t.plan) - 1)
        update_filters(t, step, t.args.rates[turn], index - dense_tiles(t.plan), packed);
    else if (index == warps_of(t.plan) - 1)
        average_losses(t, t.args.losses + turn);
}

bool cnn_update(stream *stream, const training &t, int step, bool overlaps) {
    return launch(stream, update_kernel, dim3(DIVIDE_UP(warps_of(t.plan) * WARP, THREADS), t.args.networks),
                  THREADS, 0, overlaps, t, step, cnn_step_at(&t.args.rule, t.args.steps_before + step));
}
