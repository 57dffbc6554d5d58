/* GEMM by cuBLAS and the dense eigenproblem by cuSOLVER. A stream makes its handles on first use. */
#include "kernels/backend.h"
#include "kernels/cuda/library.cuh"

#include <cublas_v2.h>
#include <cusolverDn.h>

#define BLAS_FILE "libcublas.so." LIBRARY_TEXT(CUBLAS_VER_MAJOR)
#define SOLVER_FILE "libcusolver.so." LIBRARY_TEXT(CUSOLVER_VER_MAJOR)

/* These call a function of the library, and are true if it succeeds. */
#define BLAS(stream, name, ...) blas_call(stream, LIBRARY_FUNCTION(stream, BLAS_FILE, name), __VA_ARGS__)
#define SOLVER(stream, name, ...) \
    solver_call(stream, LIBRARY_FUNCTION(stream, SOLVER_FILE, name), __VA_ARGS__)

template <typename F, typename... A> static bool blas_call(stream *stream, F function, A... arguments) {
    cublasStatus_t status = function ? function(arguments...) : CUBLAS_STATUS_NOT_INITIALIZED;
    return library_check(stream, "cuBLAS", status, status == CUBLAS_STATUS_ALLOC_FAILED);
}

template <typename F, typename... A> static bool solver_call(stream *stream, F function, A... arguments) {
    cusolverStatus_t status = function ? function(arguments...) : CUSOLVER_STATUS_NOT_INITIALIZED;
    return library_check(stream, "cuSOLVER", status, status == CUSOLVER_STATUS_ALLOC_FAILED);
}

/* The header overloads this one for C++, so its type has to be spelt out. */
typedef cublasStatus_t gemm_function(cublasHandle_t, cublasOperation_t, cublasOperation_t, int, int, int,
                                     const void *, const void *, cudaDataType, int, long long, const void *,
                                     cudaDataType, int, long long, const void *, void *, cudaDataType, int,
                                     long long, int, cublasComputeType_t, cublasGemmAlgo_t);

/* cuBLAS is column-major, so it is asked for c' = b' a'. */
static void multiply(stream *stream, const gemm &args) {
    cuda_stream *own = cuda_of(stream);
    cublasHandle_t made = NULL;
    if (!own->blas && BLAS(stream, cublasCreate, &made) && BLAS(stream, cublasSetStream, made, own->handle))
        own->blas = made;
    if (!own->blas)
        return;
    bool wide = args.precision == PRECISION_F64;
    float narrow[2] = {(float)args.alpha, (float)args.beta};
    const void *alpha = wide ? (const void *)&args.alpha : &narrow[0];
    const void *beta = wide ? (const void *)&args.beta : &narrow[1];
    cudaDataType type = wide ? CUDA_R_64F : CUDA_R_32F;
    cublasComputeType_t compute = wide                               ? CUBLAS_COMPUTE_64F
                                  : args.precision == PRECISION_TF32 ? CUBLAS_COMPUTE_32F_FAST_TF32
                                                                     : CUBLAS_COMPUTE_32F;
    (void)blas_call(stream, (gemm_function *)library_symbol(stream, BLAS_FILE, "cublasGemmStridedBatchedEx"),
                    own->blas, args.b_transposed ? CUBLAS_OP_T : CUBLAS_OP_N,
                    args.a_transposed ? CUBLAS_OP_T : CUBLAS_OP_N, args.n, args.m, args.k, alpha, args.b,
                    type, args.b_stride, args.b_step, args.a, type, args.a_stride, args.a_step, beta, args.c,
                    type, args.c_stride, args.c_step, args.batch, compute, CUBLAS_GEMM_DEFAULT);
}

void cuda_gemm(stream *stream, const gemm *args) {
    if (args->m == 0 || args->n == 0)
        return;
    pthread_mutex_lock(&cuda_of(stream)->library_lock);
    multiply(stream, gemm_complete(*args));
    pthread_mutex_unlock(&cuda_of(stream)->library_lock);
}

static void check_convergence(stream *stream, const int *info) {
    int status = 0;
    cudaStream_t handle = cuda_of(stream)->handle;
    if (cuda_check(stream, cudaMemcpyAsync(&status, info, sizeof status, cudaMemcpyDeviceToHost, handle)) &&
        cuda_check(stream, cudaStreamSynchronize(handle)) && status != 0) {
        struct error failure;
        error_set(&failure, ERROR_INPUT, NULL, SYMMETRIC_EIGEN_FAILURE);
        stream_fail(stream, &failure);
    }
}

/* `jacobi` is NULL for divide and conquer. */
static void decompose(stream *stream, const symmetric_eigen *args, syevjInfo_t jacobi) {
    int size = 0;
#define PROBLEM                                                                                           \
    cuda_of(stream)->solver, CUSOLVER_EIG_MODE_VECTOR, CUBLAS_FILL_MODE_LOWER, args->order, args->matrix, \
        args->order, args->values
    if (!(jacobi ? SOLVER(stream, cusolverDnDsyevj_bufferSize, PROBLEM, &size, jacobi)
                 : SOLVER(stream, cusolverDnDsyevd_bufferSize, PROBLEM, &size)))
        return;
    double *work = (double *)cuda_scratch(stream, sizeof *work * (size + 1LL));
    if (!work)
        return;
    int *info = (int *)(work + size);
    if (jacobi ? SOLVER(stream, cusolverDnDsyevj, PROBLEM, work, size, info, jacobi)
               : SOLVER(stream, cusolverDnDsyevd, PROBLEM, work, size, info))
        check_convergence(stream, info);
#undef PROBLEM
    cuda_scratch_free(stream, work);
}

void cuda_symmetric_eigen(stream *stream, const symmetric_eigen *args) {
    cuda_stream *own = cuda_of(stream);
    syevjInfo_t jacobi = NULL;
    pthread_mutex_lock(&own->library_lock);
    cusolverDnHandle_t made = NULL;
    if (!own->solver && SOLVER(stream, cusolverDnCreate, &made) &&
        SOLVER(stream, cusolverDnSetStream, made, own->handle))
        own->solver = made;
    if (own->solver && (!args->jacobi || SOLVER(stream, cusolverDnCreateSyevjInfo, &jacobi)))
        decompose(stream, args, jacobi);
    if (jacobi)
        (void)SOLVER(stream, cusolverDnDestroySyevjInfo, jacobi);
    pthread_mutex_unlock(&own->library_lock);
}

void cuda_algebra_close(stream *stream) {
    if (cuda_of(stream)->blas)
        (void)BLAS(stream, cublasDestroy, cuda_of(stream)->blas);
    if (cuda_of(stream)->solver)
        (void)SOLVER(stream, cusolverDnDestroy, cuda_of(stream)->solver);
}

void cuda_dots(stream *stream, points a, points b, float *dots, int64_t stride) {
    gemm product = {PRECISION_F32, a.count, b.count,         a.values.columns, 1,      0,     a.values.data,
                    b.values.data, dots,    a.values.stride, b.values.stride,  stride, false, true};
    cuda_gemm(stream, &product);
}
