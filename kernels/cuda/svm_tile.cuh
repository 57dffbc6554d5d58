/* A block compares TILE samples with TILE others. Thread t holds rows 4 (t / 16) to 3 further on, against
 * columns 4 (t % 16) to 3 further on. */
#pragma once
#include "kernels/svm.h"

enum { TILE = 64, TILE_THREADS = 256, TILE_DEPTH = 16 };

template <svm_kernel_kind KIND>
static __device__ __forceinline__ void add_terms(float4 rows, float4 columns, float (&terms)[4][4]) {
    const float a[4] = {rows.x, rows.y, rows.z, rows.w}, b[4] = {columns.x, columns.y, columns.z, columns.w};
    UNROLLED for (int i = 0; i < 16; i++) terms[i / 4][i % 4] =
        svm_kernel_term(KIND, a[i / 4], b[i % 4], terms[i / 4][i % 4]);
}

/* The sums of svm_kernel_term. Past the end of either side its last sample repeats. All threads take part. */
static __device__ __forceinline__ void tile_terms(const svm_kernel &kernel, const svm_rows &rows,
                                                  int first_row, const svm_rows &columns, int first_column,
                                                  float (&terms)[4][4]) {
    __shared__ float4 slabs[2][TILE_DEPTH][TILE / 4 + 1];
    int group = threadIdx.x / 16, member = threadIdx.x % 16, features = kernel.features;
    const float *sources[2][4];
    float next[2][4];
    UNROLLED for (int i = 0; i < 4; i++) {
        sources[0][i] = svm_row(&rows, min(first_row + 4 * group + i, rows.count - 1)) + member;
        sources[1][i] = svm_row(&columns, min(first_column + 4 * group + i, columns.count - 1)) + member;
    }
    UNROLLED for (int i = 0; i < 16; i++) terms[i / 4][i % 4] = 0;
    UNROLLED for (int i = 0; i < 8; i++) next[i / 4][i % 4] = member < features ? *sources[i / 4][i % 4] : 0;
    for (int done = 0; done < features; done += TILE_DEPTH) {
        __syncthreads();
        UNROLLED for (int side = 0; side < 2; side++) slabs[side][member][group] =
            make_float4(next[side][0], next[side][1], next[side][2], next[side][3]);
        __syncthreads();
        UNROLLED for (int i = 0; i < 8; i++) next[i / 4][i % 4] =
            done + TILE_DEPTH + member < features ? sources[i / 4][i % 4][done + TILE_DEPTH] : 0;
        for (int half = 0; half < TILE_DEPTH && done + half < features; half += TILE_DEPTH / 2)
            if (kernel.kind == SVM_RBF) {
                UNROLLED for (int k = 0; k < TILE_DEPTH / 2; k++)
                    add_terms<SVM_RBF>(slabs[0][half + k][group], slabs[1][half + k][member], terms);
            } else {
                UNROLLED for (int k = 0; k < TILE_DEPTH / 2; k++)
                    add_terms<SVM_LINEAR>(slabs[0][half + k][group], slabs[1][half + k][member], terms);
            }
    }
}
