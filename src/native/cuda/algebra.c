/* cuBLAS and cuSOLVER, on memory that Python allocated. Matrices are in column order, and a type is
 * NumPy's letter for it: f, d, F or D. */
#include "binding.h"

typedef struct {
    void *data;
    int form; /* 1 for its transpose, and 2 for its adjoint */
    int leading;
    long long stride; /* to the next of a batch */
} operand;

typedef struct {
    void *data;
    size_t size;
} scratch;

#define OPERAND(x) tn_as_pointer, &(x).data, &(x).form, &(x).leading, &(x).stride
#define SCRATCH(x) tn_as_pointer, &(x).data, &(x).size

/* Each serves the real and the complex type of its precision. */
static _Alignas(16) const float one_single[2] = {1, 0};
static _Alignas(16) const double one_double[2] = {1, 0}, zero[2] = {0, 0};

static bool is_single(int type)
{
    return type == 'f' || type == 'F';
}

static unsigned data_type(int type)
{
    return type == 'f'   ? TN_CUDA_R_32F
           : type == 'd' ? TN_CUDA_R_64F
           : type == 'F' ? TN_CUDA_C_32F
                         : TN_CUDA_C_64F;
}

static unsigned operation(int form)
{
    return form == 2 ? TN_CUBLAS_OP_C : form ? TN_CUBLAS_OP_T : TN_CUBLAS_OP_N;
}

static unsigned use_blas(tn_device *device, CUstream stream)
{
    struct cublasContext *blas = device->blas;
    unsigned status = blas ? 0 : tn_nv.cublasCreate_v2(&blas);
    return status ? status : tn_nv.cublasSetStream_v2(device->blas = blas, stream);
}

/* Setting the stream resets cuBLAS's workspace, so the stream is set first. */
static unsigned use_blas_with(tn_device *device, CUstream stream, scratch work)
{
    unsigned status = use_blas(device, stream);
    return status ? status : tn_nv.cublasSetWorkspace_v2(device->blas, work.data, work.size);
}

static unsigned run_gemm(tn_device *device, CUstream stream, int type, const int size[4],
                         const float factors[2], operand a, operand b, void *c, scratch work)
{
    unsigned status = use_blas_with(device, stream, work);
    if (status) {
        return status;
    }
    int m = size[0], n = size[1], k = size[2], batch = size[3];
    _Alignas(16) const float singles[2][2] = {{factors[0]}, {factors[1]}};
    _Alignas(16) const double doubles[2][2] = {{factors[0]}, {factors[1]}};
    const void *alpha = is_single(type) ? (const void *)singles[0] : doubles[0];
    const void *beta = is_single(type) ? (const void *)singles[1] : doubles[1];
    unsigned data = data_type(type), op_a = operation(a.form), op_b = operation(b.form);
    unsigned compute = is_single(type) ? TN_CUBLAS_COMPUTE_32F : TN_CUBLAS_COMPUTE_64F;
    if (batch == 1) {
        return tn_nv.cublasGemmEx(device->blas, op_a, op_b, m, n, k, alpha, a.data, data, a.leading,
                                  b.data, data, b.leading, beta, c, data, m, compute,
                                  TN_CUBLAS_GEMM_DEFAULT);
    }
    return tn_nv.cublasGemmStridedBatchedEx(device->blas, op_a, op_b, m, n, k, alpha, a.data, data,
                                            a.leading, a.stride, b.data, data, b.leading, b.stride,
                                            beta, c, data, m, (long long)m * n, batch, compute,
                                            TN_CUBLAS_GEMM_DEFAULT);
}

static PyObject *gemm(PyObject *Py_UNUSED(module), PyObject *args)
{
    tn_device *device;
    CUstream stream;
    int type, size[4];
    float factors[2];
    operand a, b;
    void *c;
    scratch work;
    if (!PyArg_ParseTuple(args, "O&O&C(iiii)(ff)(O&iiL)(O&iiL)O&(O&k)", DEVICE_AND_STREAM, &type,
                          &size[0], &size[1], &size[2], &size[3], &factors[0], &factors[1],
                          OPERAND(a), OPERAND(b), tn_as_pointer, &c, SCRATCH(work))) {
        return NULL;
    }
    CUresult result;
    unsigned status = 0;
    LIBRARY_ON_STREAM(result, status, device, stream,
                      run_gemm(device, stream, type, size, factors, a, b, c, work));
    return tn_library_outcome(result, "cuBLAS", status);
}

static unsigned run_geam(tn_device *device, CUstream stream, int type, int m, int n, operand a,
                         void *c)
{
    unsigned status = use_blas(device, stream);
#define GEAM(name, one)                                                                            \
    tn_nv.name(device->blas, operation(a.form), TN_CUBLAS_OP_N, m, n, (const void *)one, a.data,   \
               a.leading, (const void *)zero, c, m, c, m)
    return status        ? status
           : type == 'f' ? GEAM(cublasSgeam, one_single)
           : type == 'd' ? GEAM(cublasDgeam, one_double)
           : type == 'F' ? GEAM(cublasCgeam, one_single)
                         : GEAM(cublasZgeam, one_double);
}

static PyObject *copy_matrix(PyObject *Py_UNUSED(module), PyObject *args)
{
    tn_device *device;
    CUstream stream;
    int type, m, n;
    operand a;
    void *c;
    if (!PyArg_ParseTuple(args, "O&O&Cii(O&iiL)O&", DEVICE_AND_STREAM, &type, &m, &n, OPERAND(a),
                          tn_as_pointer, &c)) {
        return NULL;
    }
    CUresult result;
    unsigned status = 0;
    LIBRARY_ON_STREAM(result, status, device, stream, run_geam(device, stream, type, m, n, a, c));
    return tn_library_outcome(result, "cuBLAS", status);
}

static unsigned run_trsm(tn_device *device, CUstream stream, int type, int n, int k, const void *u,
                         void *b, scratch work)
{
    unsigned status = use_blas_with(device, stream, work);
#define TRSM(name, one)                                                                            \
    tn_nv.name(device->blas, TN_CUBLAS_SIDE_LEFT, TN_CUBLAS_FILL_MODE_UPPER, TN_CUBLAS_OP_C,       \
               TN_CUBLAS_DIAG_NON_UNIT, n, k, (const void *)one, u, n, b, n)
    return status        ? status
           : type == 'f' ? TRSM(cublasStrsm_v2, one_single)
           : type == 'd' ? TRSM(cublasDtrsm_v2, one_double)
           : type == 'F' ? TRSM(cublasCtrsm_v2, one_single)
                         : TRSM(cublasZtrsm_v2, one_double);
}

static PyObject *solve_triangle(PyObject *Py_UNUSED(module), PyObject *args)
{
    tn_device *device;
    CUstream stream;
    int type, n, k;
    void *u, *b;
    scratch work;
    if (!PyArg_ParseTuple(args, "O&O&CiiO&O&(O&k)", DEVICE_AND_STREAM, &type, &n, &k, tn_as_pointer,
                          &u, tn_as_pointer, &b, SCRATCH(work))) {
        return NULL;
    }
    CUresult result;
    unsigned status = 0;
    LIBRARY_ON_STREAM(result, status, device, stream,
                      run_trsm(device, stream, type, n, k, u, b, work));
    return tn_library_outcome(result, "cuBLAS", status);
}

/* One square matrix to factor in place. */
typedef struct {
    int type;
    int method; /* G for LU; L or U for Cholesky in that triangle */
    long long side;
    void *data;
} square;

#define SQUARE(x) &(x).type, &(x).method, &(x).side, tn_as_pointer, &(x).data

static unsigned triangle_of(square a)
{
    return a.method == 'L' ? TN_CUBLAS_FILL_MODE_LOWER : TN_CUBLAS_FILL_MODE_UPPER;
}

static unsigned use_solver(tn_device *device, CUstream stream)
{
    struct cusolverDnContext *solver = device->solver;
    struct cusolverDnParams *params = device->solver_params;
    unsigned status = solver ? 0 : tn_nv.cusolverDnCreate(&solver);
    if (status) {
        return status;
    }
    device->solver = solver;
    if (!params && (status = tn_nv.cusolverDnCreateParams(&params))) {
        return status;
    }
    device->solver_params = params;
    return tn_nv.cusolverDnSetStream(solver, stream);
}

static unsigned ask_scratch(tn_device *device, CUstream stream, square a, size_t sizes[2])
{
    unsigned status = use_solver(device, stream), type = data_type(a.type);
    if (status) {
        return status;
    }
    if (a.method == 'G') {
        return tn_nv.cusolverDnXgetrf_bufferSize(device->solver, device->solver_params, a.side,
                                                 a.side, type, a.data, a.side, type, &sizes[0],
                                                 &sizes[1]);
    }
    return tn_nv.cusolverDnXpotrf_bufferSize(device->solver, device->solver_params, triangle_of(a),
                                             a.side, type, a.data, a.side, type, &sizes[0],
                                             &sizes[1]);
}

static PyObject *factor_scratch(PyObject *Py_UNUSED(module), PyObject *args)
{
    tn_device *device;
    CUstream stream;
    square a;
    if (!PyArg_ParseTuple(args, "O&O&(CCLO&)", DEVICE_AND_STREAM, SQUARE(a))) {
        return NULL;
    }
    CUresult result;
    unsigned status = 0;
    size_t sizes[2] = {0, 0};
    LIBRARY_ON_STREAM(result, status, device, stream, ask_scratch(device, stream, a, sizes));
    return result || status ? tn_library_outcome(result, "cuSOLVER", status)
                            : Py_BuildValue("kk", sizes[0], sizes[1]);
}

static unsigned run_factor(tn_device *device, CUstream stream, square a, int64_t *pivots,
                           scratch work, scratch host, int *info)
{
    unsigned status = use_solver(device, stream), type = data_type(a.type);
    if (status) {
        return status;
    }
    if (a.method == 'G') {
        return tn_nv.cusolverDnXgetrf(device->solver, device->solver_params, a.side, a.side, type,
                                      a.data, a.side, pivots, type, work.data, work.size, host.data,
                                      host.size, info);
    }
    return tn_nv.cusolverDnXpotrf(device->solver, device->solver_params, triangle_of(a), a.side,
                                  type, a.data, a.side, type, work.data, work.size, host.data,
                                  host.size, info);
}

static PyObject *factor(PyObject *Py_UNUSED(module), PyObject *args)
{
    tn_device *device;
    CUstream stream;
    square a;
    int64_t *pivots;
    scratch work, host;
    int *info;
    if (!PyArg_ParseTuple(args, "O&O&(CCLO&)O&(O&k)(O&k)O&", DEVICE_AND_STREAM, SQUARE(a),
                          tn_as_pointer, &pivots, SCRATCH(work), SCRATCH(host), tn_as_pointer,
                          &info)) {
        return NULL;
    }
    CUresult result;
    unsigned status = 0;
    LIBRARY_ON_STREAM(result, status, device, stream,
                      run_factor(device, stream, a, pivots, work, host, info));
    return tn_library_outcome(result, "cuSOLVER", status);
}

static unsigned run_getrs(tn_device *device, CUstream stream, square a, const int64_t *pivots,
                          long long columns, void *b, int *info)
{
    unsigned status = use_solver(device, stream), type = data_type(a.type);
    return status ? status
                  : tn_nv.cusolverDnXgetrs(device->solver, device->solver_params, TN_CUBLAS_OP_N,
                                           a.side, columns, type, a.data, a.side, pivots, type, b,
                                           a.side, info);
}

static PyObject *solve_factored(PyObject *Py_UNUSED(module), PyObject *args)
{
    tn_device *device;
    CUstream stream;
    square a;
    int64_t *pivots;
    long long columns;
    void *b;
    int *info;
    if (!PyArg_ParseTuple(args, "O&O&(CCLO&)O&LO&O&", DEVICE_AND_STREAM, SQUARE(a), tn_as_pointer,
                          &pivots, &columns, tn_as_pointer, &b, tn_as_pointer, &info)) {
        return NULL;
    }
    CUresult result;
    unsigned status = 0;
    LIBRARY_ON_STREAM(result, status, device, stream,
                      run_getrs(device, stream, a, pivots, columns, b, info));
    return tn_library_outcome(result, "cuSOLVER", status);
}

PyMethodDef tn_algebra_functions[] = {
    {"gemm", gemm, METH_VARARGS, NULL},
    {"copy_matrix", copy_matrix, METH_VARARGS, NULL},
    {"solve_triangle", solve_triangle, METH_VARARGS, NULL},
    {"factor_scratch", factor_scratch, METH_VARARGS, NULL},
    {"factor", factor, METH_VARARGS, NULL},
    {"solve_factored", solve_factored, METH_VARARGS, NULL},
    {0},
};
