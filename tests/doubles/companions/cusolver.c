/* A simulated cuSOLVER: LU, solving with it, and Cholesky, through the 64-bit interface. */
#include "maths.h"

#include <cusolverDn.h>

#define INTERNAL_ERROR CUSOLVER_STATUS_INTERNAL_ERROR
#define INVALID CUSOLVER_STATUS_INVALID_VALUE

#define HANDLE_CALL(handle)                                                                        \
    LIBRARY_CALL(sim_owner(SIM_CUSOLVER, handle), SIM_REPORTS_STICKY);                             \
    state *self = sim_find(SIM_CUSOLVER, handle);                                                  \
    REQUIRE(self, CUSOLVER_STATUS_NOT_INITIALIZED, "the handle is stale");                         \
    REQUIRE(self->context == sim_current(), CUSOLVER_STATUS_EXECUTION_FAILED,                      \
            "the handle's context is not current")

typedef struct {
    CUcontext context;
    CUstream stream;
} state;

typedef struct {
    enum { GETRF, GETRS, POTRF } routine;
    cudaDataType type;
    form form_a;
    bool upper;
    CUcontext context;
    matrix a, b, pivots, scratch, host_scratch;
    int *info;
} job;

cusolverStatus_t cusolverGetProperty(libraryPropertyType property, int *value)
{
    LIBRARY_CALL(NULL, 0);
    REQUIRE(
        get_property(property, value, CUSOLVER_VER_MAJOR, CUSOLVER_VER_MINOR, CUSOLVER_VER_PATCH),
        INVALID, "there is no such property");
    return CUSOLVER_STATUS_SUCCESS;
}

cusolverStatus_t cusolverDnCreate(cusolverDnHandle_t *handle)
{
    LIBRARY_CALL(sim_current(), SIM_REPORTS_STICKY);
    state made = {.context = sim_current()};
    REQUIRE(made.context && made.context->references, CUSOLVER_STATUS_NOT_INITIALIZED,
            "no context is current");
    *handle = sim_create(SIM_CUSOLVER, made.context, &made, sizeof made);
    return CUSOLVER_STATUS_SUCCESS;
}

cusolverStatus_t cusolverDnDestroy(cusolverDnHandle_t handle)
{
    LIBRARY_CALL(sim_owner(SIM_CUSOLVER, handle), SIM_RELEASES);
    REQUIRE(sim_destroy(SIM_CUSOLVER, handle), CUSOLVER_STATUS_NOT_INITIALIZED,
            "the handle is stale");
    return CUSOLVER_STATUS_SUCCESS;
}

cusolverStatus_t cusolverDnCreateParams(cusolverDnParams_t *params)
{
    LIBRARY_CALL(sim_current(), 0);
    *params = sim_create(SIM_CUSOLVER_PARAMS, NULL, "", 1);
    return CUSOLVER_STATUS_SUCCESS;
}

cusolverStatus_t cusolverDnDestroyParams(cusolverDnParams_t params)
{
    LIBRARY_CALL(sim_current(), SIM_RELEASES);
    REQUIRE(sim_destroy(SIM_CUSOLVER_PARAMS, params), INVALID, "the params are stale");
    return CUSOLVER_STATUS_SUCCESS;
}

cusolverStatus_t cusolverDnSetStream(cusolverDnHandle_t handle, cudaStream_t stream)
{
    HANDLE_CALL(handle);
    REQUIRE(sim_stream_context(stream) == self->context, INVALID,
            "the stream is stale, or of another context");
    self->stream = stream;
    return CUSOLVER_STATUS_SUCCESS;
}

static bool reach_all(job *work)
{
    matrix info = vector(work->info, 1, sizeof(int));
    bool reached = reach(work->context, &work->a) && reach(work->context, &work->b) &&
                   reach(work->context, &work->pivots) && reach(work->context, &info);
    work->info = info.data;
    return reached;
}

static bool scribble_all(const job *work)
{
    return scribble(work->context, work->scratch, false) &&
           scribble(work->context, work->host_scratch, true);
}

static bool are_rows(matrix pivots)
{
    for (int64_t i = 0; i < pivots.rows; i++) {
        int64_t row = ((int64_t *)pivots.data)[i];
        if (row < 1 || row > pivots.rows) {
            return false;
        }
    }
    return true;
}

/* Scratch is overwritten before and after, which spoils any input or result that it meets. */
static CUresult run(const void *payload)
{
    job work = *(const job *)payload;
    if (!reach_all(&work) || !scribble_all(&work) ||
        (work.routine == GETRS && !are_rows(work.pivots))) {
        return CUDA_ERROR_ILLEGAL_ADDRESS;
    }
    const maths *loops = maths_of(work.type);
    if (work.routine == GETRF) {
        *work.info = loops->getrf(work.a, work.pivots.data);
    } else if (work.routine == POTRF) {
        *work.info = loops->potrf(work.a, work.upper);
    } else {
        loops->getrs(work.a, work.form_a, work.pivots.data, work.b);
        *work.info = 0;
    }
    scribble_all(&work);
    return CUDA_SUCCESS;
}

static cusolverStatus_t check(cusolverDnParams_t params, matrix a, cudaDataType type,
                              cudaDataType other_type)
{
    REQUIRE(!params || sim_find(SIM_CUSOLVER_PARAMS, params), INVALID, "the params are stale");
    REQUIRE(a.item && type == other_type, INVALID,
            "the types must be one and the same of float32, float64 and their complex forms");
    REQUIRE(is_well_shaped(a), INVALID, "a size is negative, or a leading dimension is too small");
    return CUSOLVER_STATUS_SUCCESS;
}

/* Never zero, not round, and growing with the matrix, so that no guess at them is right. */
static void measure(matrix a, size_t *on_device, size_t *on_host)
{
    *on_device = 1000 + 4 * (size_t)(a.rows + a.columns) * a.item;
    *on_host = 100 + (size_t)a.columns * sizeof(int64_t);
}

static cusolverStatus_t check_scratch(const job *work)
{
    size_t on_device, on_host;
    measure(work->a, &on_device, &on_host);
    REQUIRE(extent(work->scratch) >= on_device && extent(work->host_scratch) >= on_host, INVALID,
            "the scratch is smaller than bufferSize asked for");
    REQUIRE((uintptr_t)work->scratch.data % SCRATCH_ALIGNMENT == 0 &&
                is_reachable(work->context, work->scratch),
            INVALID, "the device scratch " UNREACHABLE);
    REQUIRE(sim_space_of(work->scratch.data) == SIM_DEVICE, INVALID,
            "the device scratch is not on the device");
    REQUIRE(sim_is_mapped(work->host_scratch.data, extent(work->host_scratch)), INVALID,
            "the host scratch is not on the host");
    return CUSOLVER_STATUS_SUCCESS;
}

static cusolverStatus_t submit(state *self, job work)
{
    work.context = self->context;
    job trial = work;
    REQUIRE(reach_all(&trial), INVALID, "a matrix, the pivots or info " UNREACHABLE);
    REQUIRE(sim_space_of(work.info) == SIM_DEVICE, INVALID, "info is not on the device");
    if (work.routine != GETRS) {
        SIM_TRY(check_scratch(&work));
    }
    sim_stream *stream = sim_stream_of(self->stream);
    REQUIRE(stream, CUSOLVER_STATUS_EXECUTION_FAILED, "the handle's stream has been destroyed");
    SIM_ENQUEUE(stream, run, work);
    return CUSOLVER_STATUS_SUCCESS;
}

static matrix stored(const void *data, int64_t rows, int64_t columns, int64_t leading,
                     cudaDataType type)
{
    return (matrix){(void *)data, rows, columns, leading, item_size(type)};
}

cusolverStatus_t cusolverDnXgetrf_bufferSize(cusolverDnHandle_t handle, cusolverDnParams_t params,
                                             int64_t m, int64_t n, cudaDataType type, const void *a,
                                             int64_t lda, cudaDataType compute, size_t *on_device,
                                             size_t *on_host)
{
    HANDLE_CALL(handle);
    SIM_TRY(check(params, stored(a, m, n, lda, type), type, compute));
    measure(stored(a, m, n, lda, type), on_device, on_host);
    return CUSOLVER_STATUS_SUCCESS;
}

cusolverStatus_t cusolverDnXgetrf(cusolverDnHandle_t handle, cusolverDnParams_t params, int64_t m,
                                  int64_t n, cudaDataType type, void *a, int64_t lda,
                                  int64_t *pivots, cudaDataType compute, void *scratch,
                                  size_t on_device, void *host_scratch, size_t on_host, int *info)
{
    HANDLE_CALL(handle);
    job work = {.routine = GETRF,
                .type = type,
                .a = stored(a, m, n, lda, type),
                .pivots = vector(pivots, (size_t)(m < n ? m : n), sizeof *pivots),
                .scratch = vector(scratch, on_device, 1),
                .host_scratch = vector(host_scratch, on_host, 1),
                .info = info};
    SIM_TRY(check(params, work.a, type, compute));
    REQUIRE(pivots || !extent(work.a), CUSOLVER_STATUS_NOT_SUPPORTED,
            "LU without pivots is not modelled");
    return submit(self, work);
}

cusolverStatus_t cusolverDnXgetrs(cusolverDnHandle_t handle, cusolverDnParams_t params,
                                  cublasOperation_t operation, int64_t n, int64_t sides,
                                  cudaDataType type, const void *a, int64_t lda,
                                  const int64_t *pivots, cudaDataType type_b, void *b, int64_t ldb,
                                  int *info)
{
    HANDLE_CALL(handle);
    job work = {.routine = GETRS,
                .type = type,
                .form_a = (form)operation,
                .a = stored(a, n, n, lda, type),
                .b = stored(b, n, sides, ldb, type),
                .pivots = vector(pivots, (size_t)n, sizeof *pivots),
                .info = info};
    SIM_TRY(check(params, work.a, type, type_b));
    SIM_TRY(check(params, work.b, type, type_b));
    REQUIRE(work.form_a <= ADJOINT, INVALID, "there is no such operation");
    return submit(self, work);
}

#define REQUIRE_TRIANGLE(fill)                                                                     \
    REQUIRE(fill == CUBLAS_FILL_MODE_LOWER || fill == CUBLAS_FILL_MODE_UPPER, INVALID,             \
            "the fill mode is neither lower nor upper")

cusolverStatus_t cusolverDnXpotrf_bufferSize(cusolverDnHandle_t handle, cusolverDnParams_t params,
                                             cublasFillMode_t fill, int64_t n, cudaDataType type,
                                             const void *a, int64_t lda, cudaDataType compute,
                                             size_t *on_device, size_t *on_host)
{
    HANDLE_CALL(handle);
    REQUIRE_TRIANGLE(fill);
    SIM_TRY(check(params, stored(a, n, n, lda, type), type, compute));
    measure(stored(a, n, n, lda, type), on_device, on_host);
    return CUSOLVER_STATUS_SUCCESS;
}

cusolverStatus_t cusolverDnXpotrf(cusolverDnHandle_t handle, cusolverDnParams_t params,
                                  cublasFillMode_t fill, int64_t n, cudaDataType type, void *a,
                                  int64_t lda, cudaDataType compute, void *scratch,
                                  size_t on_device, void *host_scratch, size_t on_host, int *info)
{
    HANDLE_CALL(handle);
    REQUIRE_TRIANGLE(fill);
    job work = {.routine = POTRF,
                .type = type,
                .upper = fill == CUBLAS_FILL_MODE_UPPER,
                .a = stored(a, n, n, lda, type),
                .scratch = vector(scratch, on_device, 1),
                .host_scratch = vector(host_scratch, on_host, 1),
                .info = info};
    SIM_TRY(check(params, work.a, type, compute));
    return submit(self, work);
}
