/* A simulated cuBLAS, with its scalars on the host. */
#include "maths.h"

#include <cublas_v2.h>
#include <string.h>

#define INTERNAL_ERROR CUBLAS_STATUS_INTERNAL_ERROR
#define INVALID CUBLAS_STATUS_INVALID_VALUE

/* NVIDIA's manual promises no ALLOC_FAILED only from this size on. */
#define LEAST_WORKSPACE (16 << 10)

#define HANDLE_CALL(handle)                                                                        \
    LIBRARY_CALL(sim_owner(SIM_CUBLAS, handle), SIM_REPORTS_STICKY);                               \
    state *self = sim_find(SIM_CUBLAS, handle);                                                    \
    REQUIRE(self, CUBLAS_STATUS_NOT_INITIALIZED, "the handle is stale");                           \
    REQUIRE(self->context == sim_current(), CUBLAS_STATUS_EXECUTION_FAILED,                        \
            "the handle's context is not current")

typedef struct {
    CUcontext context;
    CUstream stream;
    bool given_workspace;
    matrix workspace;
} state;

typedef struct {
    CUcontext context;
    cudaDataType type;
    int batches;
    bool product, solves;
    long long stride_a, stride_b, stride_c;
    void *workspace;
    size_t workspace_size;
    operands in;
} job;

cublasStatus_t cublasGetProperty(libraryPropertyType property, int *value)
{
    LIBRARY_CALL(NULL, 0);
    REQUIRE(get_property(property, value, CUBLAS_VER_MAJOR, CUBLAS_VER_MINOR, CUBLAS_VER_PATCH),
            INVALID, "there is no such property");
    return CUBLAS_STATUS_SUCCESS;
}

const char *cublasGetStatusName(cublasStatus_t status)
{
#define NAME(name) [CUBLAS_STATUS_##name] = "CUBLAS_STATUS_" #name
    static const char *const names[] = {
        NAME(SUCCESS),       NAME(NOT_INITIALIZED), NAME(ALLOC_FAILED),     NAME(INVALID_VALUE),
        NAME(ARCH_MISMATCH), NAME(MAPPING_ERROR),   NAME(EXECUTION_FAILED), NAME(INTERNAL_ERROR),
        NAME(NOT_SUPPORTED), NAME(LICENSE_ERROR),
    };
    return status < SIM_LENGTH(names) && names[status] ? names[status] : "<unknown>";
}

cublasStatus_t cublasCreate(cublasHandle_t *handle)
{
    LIBRARY_CALL(sim_current(), SIM_REPORTS_STICKY);
    state made = {.context = sim_current()};
    REQUIRE(made.context && made.context->references, CUBLAS_STATUS_NOT_INITIALIZED,
            "no context is current");
    *handle = sim_create(SIM_CUBLAS, made.context, &made, sizeof made);
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasDestroy(cublasHandle_t handle)
{
    LIBRARY_CALL(sim_owner(SIM_CUBLAS, handle), SIM_RELEASES);
    REQUIRE(sim_destroy(SIM_CUBLAS, handle), CUBLAS_STATUS_NOT_INITIALIZED, "the handle is stale");
    return CUBLAS_STATUS_SUCCESS;
}

/* It also forgets the workspace, even if the stream is the same. */
cublasStatus_t cublasSetStream(cublasHandle_t handle, cudaStream_t stream)
{
    HANDLE_CALL(handle);
    REQUIRE(sim_stream_context(stream) == self->context, INVALID,
            "the stream is stale, or of another context");
    *self = (state){.context = self->context, .stream = stream};
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetWorkspace(cublasHandle_t handle, void *workspace, size_t size)
{
    HANDLE_CALL(handle);
    REQUIRE((uintptr_t)workspace % SCRATCH_ALIGNMENT == 0 &&
                is_reachable(self->context, vector(workspace, size, 1)),
            INVALID, "the workspace " UNREACHABLE);
    self->workspace = vector(workspace, size, 1);
    self->given_workspace = true;
    return CUBLAS_STATUS_SUCCESS;
}

static bool reach_one(const job *work, matrix *each, long long stride, int batch)
{
    each->data = (void *)((uintptr_t)each->data + (uintptr_t)stride * (size_t)batch * each->item);
    return reach(work->context, each);
}

/* Gives one batch's operands at the host's addresses. What a factor of 0 hides is not checked. */
static bool reach_batch(const job *work, int batch, operands *in)
{
    *in = work->in;
    bool (*is_zero)(const void *) = maths_of(work->type)->is_zero;
    return (is_zero(in->alpha) || reach_one(work, &in->a, work->stride_a, batch)) &&
           (is_zero(work->product ? in->alpha : in->beta) ||
            reach_one(work, &in->b, work->stride_b, batch)) &&
           reach_one(work, &in->c, work->stride_c, batch);
}

/* The workspace is overwritten before and after, which spoils any input or result that it meets. */
static CUresult run(const void *payload)
{
    const job *work = payload;
    matrix workspace = vector(work->workspace, work->workspace_size, 1);
    if (!scribble(work->context, workspace, false)) {
        return CUDA_ERROR_ILLEGAL_ADDRESS;
    }
    for (int batch = 0; batch < work->batches; batch++) {
        operands in;
        if (!reach_batch(work, batch, &in)) {
            return CUDA_ERROR_ILLEGAL_ADDRESS;
        }
        const maths *of_type = maths_of(work->type);
        (work->solves ? of_type->trsm : work->product ? of_type->gemm : of_type->geam)(&in);
    }
    scribble(work->context, workspace, false);
    return CUDA_SUCCESS;
}

/* Matrices with gaps can interleave, so those are known to overlap only if they start together. */
static bool overlap(matrix a, matrix b)
{
    uintptr_t ahead = (uintptr_t)b.data - (uintptr_t)a.data;
    bool dense = a.leading == a.rows && b.leading == b.rows;
    return extent(a) && extent(b) && (dense ? ahead < extent(a) || -ahead < extent(b) : !ahead);
}

/* Only a sum may be done in place, and only over an input that it does not rearrange. */
static bool may_share(const job *work, matrix input, form how)
{
    matrix c = work->in.c;
    bool in_place = input.data == c.data && input.leading == c.leading && how == PLAIN;
    return !overlap(input, c) || (in_place && !work->product);
}

static cublasStatus_t submit(state *self, job work, const void *alpha, const void *beta)
{
    operands *in = &work.in, unused;
    REQUIRE(in->form_a <= ADJOINT && in->form_b <= ADJOINT, INVALID, "there is no such operation");
    REQUIRE(is_well_shaped(in->a) && is_well_shaped(in->b) && is_well_shaped(in->c) &&
                work.batches >= 0,
            INVALID, "a size is negative, or a leading dimension is too small");
    REQUIRE(sim_is_mapped(alpha, in->c.item) && sim_is_mapped(beta, in->c.item), INVALID,
            "alpha and beta must be on the host");
    memcpy(in->alpha, alpha, in->c.item);
    memcpy(in->beta, beta, in->c.item);
    if (extent(in->c) == 0 || work.batches == 0) {
        return CUBLAS_STATUS_SUCCESS;
    }
    work.context = self->context;
    work.workspace = self->workspace.data;
    work.workspace_size = extent(self->workspace);
    REQUIRE(reach_batch(&work, 0, &unused) && reach_batch(&work, work.batches - 1, &unused),
            INVALID, "a matrix " UNREACHABLE);
    REQUIRE(may_share(&work, in->a, in->form_a) && may_share(&work, in->b, in->form_b) &&
                (work.batches == 1 || work.stride_c != 0),
            INVALID, "the result overlaps an input, or itself");
    REQUIRE(!work.product || !self->given_workspace || work.workspace_size >= LEAST_WORKSPACE,
            CUBLAS_STATUS_ALLOC_FAILED, "the workspace is smaller than 16 KiB");
    sim_stream *stream = sim_stream_of(self->stream);
    REQUIRE(stream, CUBLAS_STATUS_EXECUTION_FAILED, "the handle's stream has been destroyed");
    sim_default_workspace_uses += work.product && !self->given_workspace;
    SIM_ENQUEUE(stream, run, work);
    return CUBLAS_STATUS_SUCCESS;
}

/* What is stored, given the shape that it has after the operation. */
static matrix stored(const void *data, cublasOperation_t how, int rows, int columns, int leading,
                     cudaDataType type)
{
    bool plain = how == CUBLAS_OP_N;
    return (matrix){(void *)data, plain ? rows : columns, plain ? columns : rows, leading,
                    item_size(type)};
}

static cublasStatus_t check_types(cudaDataType a, cudaDataType b, cudaDataType c,
                                  cublasComputeType_t compute, cublasGemmAlgo_t algorithm)
{
    bool single = c == CUDA_R_32F || c == CUDA_C_32F;
    REQUIRE(item_size(c) && a == c && b == c, CUBLAS_STATUS_NOT_SUPPORTED,
            "only matrices of one float32, float64 or complex type are modelled");
    REQUIRE(compute == (single ? CUBLAS_COMPUTE_32F : CUBLAS_COMPUTE_64F),
            CUBLAS_STATUS_NOT_SUPPORTED, "only the matrices' own compute type is modelled");
    REQUIRE(algorithm == CUBLAS_GEMM_DEFAULT, CUBLAS_STATUS_NOT_SUPPORTED,
            "only CUBLAS_GEMM_DEFAULT is modelled");
    return CUBLAS_STATUS_SUCCESS;
}

/* From parameters that the functions below name alike. */
#define OPERANDS(type, columns_a, rows_b)                                                          \
    {.a = stored(a, op_a, m, columns_a, lda, type),                                                \
     .b = stored(b, op_b, rows_b, n, ldb, type),                                                   \
     .c = stored(c, CUBLAS_OP_N, m, n, ldc, type),                                                 \
     .form_a = (form)op_a,                                                                         \
     .form_b = (form)op_b}

cublasStatus_t cublasGemmEx(cublasHandle_t handle, cublasOperation_t op_a, cublasOperation_t op_b,
                            int m, int n, int k, const void *alpha, const void *a,
                            cudaDataType type_a, int lda, const void *b, cudaDataType type_b,
                            int ldb, const void *beta, void *c, cudaDataType type, int ldc,
                            cublasComputeType_t compute, cublasGemmAlgo_t algorithm)
{
    HANDLE_CALL(handle);
    SIM_TRY(check_types(type_a, type_b, type, compute, algorithm));
    job work = {.type = type, .batches = 1, .product = true, .in = OPERANDS(type, k, k)};
    return submit(self, work, alpha, beta);
}

cublasStatus_t cublasGemmStridedBatchedEx(cublasHandle_t handle, cublasOperation_t op_a,
                                          cublasOperation_t op_b, int m, int n, int k,
                                          const void *alpha, const void *a, cudaDataType type_a,
                                          int lda, long long stride_a, const void *b,
                                          cudaDataType type_b, int ldb, long long stride_b,
                                          const void *beta, void *c, cudaDataType type, int ldc,
                                          long long stride_c, int batches,
                                          cublasComputeType_t compute, cublasGemmAlgo_t algorithm)
{
    HANDLE_CALL(handle);
    SIM_TRY(check_types(type_a, type_b, type, compute, algorithm));
    job work = {.type = type,
                .batches = batches,
                .product = true,
                .stride_a = stride_a,
                .stride_b = stride_b,
                .stride_c = stride_c,
                .in = OPERANDS(type, k, k)};
    return submit(self, work, alpha, beta);
}

#define GEAM(name, T, kind)                                                                        \
    cublasStatus_t name(cublasHandle_t handle, cublasOperation_t op_a, cublasOperation_t op_b,     \
                        int m, int n, const T *alpha, const T *a, int lda, const T *beta,          \
                        const T *b, int ldb, T *c, int ldc)                                        \
    {                                                                                              \
        HANDLE_CALL(handle);                                                                       \
        job work = {.type = kind, .batches = 1, .in = OPERANDS(kind, n, m)};                       \
        return submit(self, work, alpha, beta);                                                    \
    }

GEAM(cublasSgeam, float, CUDA_R_32F)
GEAM(cublasDgeam, double, CUDA_R_64F)
GEAM(cublasCgeam, cuComplex, CUDA_C_32F)
GEAM(cublasZgeam, cuDoubleComplex, CUDA_C_64F)

/* As a product whose second factor is empty, since the checks are the same. */
#define TRSM(name, T, kind)                                                                        \
    cublasStatus_t name(cublasHandle_t handle, cublasSideMode_t side, cublasFillMode_t triangle,   \
                        cublasOperation_t op_a, cublasDiagType_t diagonal, int m, int n,           \
                        const T *alpha, const T *a, int lda, T *c, int ldc)                        \
    {                                                                                              \
        HANDLE_CALL(handle);                                                                       \
        REQUIRE(side == CUBLAS_SIDE_LEFT && diagonal == CUBLAS_DIAG_NON_UNIT &&                    \
                    (triangle == CUBLAS_FILL_MODE_LOWER) == (op_a == CUBLAS_OP_N),                 \
                CUBLAS_STATUS_NOT_SUPPORTED, "only forward substitution is modelled");             \
        const T *b = a;                                                                            \
        cublasOperation_t op_b = CUBLAS_OP_N;                                                      \
        int ldb = 1;                                                                               \
        job work = {.type = kind,                                                                  \
                    .batches = 1,                                                                  \
                    .product = true,                                                               \
                    .solves = true,                                                                \
                    .in = OPERANDS(kind, m, 0)};                                                   \
        return submit(self, work, alpha, alpha);                                                   \
    }

TRSM(cublasStrsm, float, CUDA_R_32F)
TRSM(cublasDtrsm, double, CUDA_R_64F)
TRSM(cublasCtrsm, cuComplex, CUDA_C_32F)
TRSM(cublasZtrsm, cuDoubleComplex, CUDA_C_64F)
