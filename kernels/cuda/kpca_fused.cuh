#pragma once
#include "kernels/cuda/cuda.cuh"

/* The whole of a product that allows half precision. */
void kpca_fused(struct stream *stream, const kpca_product &args);
