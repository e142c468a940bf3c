/* BLAS and LAPACK on buffers that Python allocated: tenure._blas, and the same over MKL in a
 * plugin. Shapes and layouts are checked here, so that no mistake above can write out of bounds. */
#include <Python.h>

#include <stdbool.h>
#include <string.h>

#include "vendor.h"

typedef enum { FLOAT32, FLOAT64, COMPLEX64, COMPLEX128, INT64, OTHER } element;

static element element_of(const Py_buffer *view)
{
    static const char *const formats[] = {"f", "d", "Zf", "Zd", "l"};
    element type = FLOAT32;
    while (type != OTHER && strcmp(view->format, formats[type]) != 0) {
        type++;
    }
    return type;
}

/* Does the work for up to three buffers, without the GIL. Returns false if they do not fit
 * together. */
typedef bool routine(const Py_buffer *views, int64_t *result);

static PyObject *run(routine *work, PyObject *args, int count, const int *flags)
{
    PyObject *objects[3];
    if (!PyArg_UnpackTuple(args, "routine", count, count, &objects[0], &objects[1], &objects[2])) {
        return NULL;
    }
    Py_buffer views[3];
    int held = 0;
    while (held < count && PyObject_GetBuffer(objects[held], &views[held], flags[held]) == 0) {
        held++;
    }
    int64_t result = 0;
    bool done = false;
    if (held == count) {
        PyThreadState *thread = PyEval_SaveThread();
        done = work(views, &result);
        PyEval_RestoreThread(thread);
        if (!done) {
            PyErr_SetString(PyExc_ValueError, "the operands' shapes or types do not match");
        }
    }
    while (held > 0) {
        PyBuffer_Release(&views[--held]);
    }
    return done ? PyLong_FromLongLong(result) : NULL;
}

static bool is_matrix(const Py_buffer *view, element type)
{
    return view->ndim == 2 && view->shape[0] > 0 && type < INT64 && element_of(view) == type;
}

static bool gemm(const Py_buffer *views, int64_t *Py_UNUSED(result))
{
    const Py_buffer *a = &views[0], *b = &views[1], *c = &views[2];
    element type = element_of(c);
    if (!is_matrix(a, type) || !is_matrix(b, type) || !is_matrix(c, type)) {
        return false;
    }
    blasint m = c->shape[0], n = c->shape[1], k = a->shape[1];
    if (n == 0 || a->shape[0] != m || b->shape[0] != k || b->shape[1] != n) {
        return false;
    }

    /* A matrix in Fortran order is the transpose of one in C order. */
    bool a_rows = PyBuffer_IsContiguous(a, 'C'), b_rows = PyBuffer_IsContiguous(b, 'C');
#define GEMM(name, one, zero)                                                                      \
    BLAS(name)(CblasRowMajor, a_rows ? CblasNoTrans : CblasTrans,                                  \
               b_rows ? CblasNoTrans : CblasTrans, m, n, k, one, a->buf, a_rows ? k : m, b->buf,   \
               b_rows ? n : k, zero, c->buf, n)
    static const float one_c[2] = {1, 0}, zero_c[2] = {0, 0};
    static const double one_z[2] = {1, 0}, zero_z[2] = {0, 0};
    if (type == FLOAT32) {
        GEMM(cblas_sgemm, 1, 0);
    } else if (type == FLOAT64) {
        GEMM(cblas_dgemm, 1, 0);
    } else if (type == COMPLEX64) {
        GEMM(cblas_cgemm, one_c, zero_c);
    } else {
        GEMM(cblas_zgemm, one_z, zero_z);
    }
    return true;
}

static bool gesv(const Py_buffer *views, int64_t *info)
{
    const Py_buffer *a = &views[0], *b = &views[1], *pivots = &views[2];
    element type = element_of(a);
    if (!is_matrix(a, type) || !is_matrix(b, type) || element_of(pivots) != INT64) {
        return false;
    }
    lapack_int n = a->shape[0], columns = b->shape[1];
    if (a->shape[1] != n || b->shape[0] != n || pivots->len / pivots->itemsize != n) {
        return false;
    }

    /* In column order, the _work functions call LAPACK directly and allocate nothing. */
#define GESV(name) BLAS(name)(LAPACK_COL_MAJOR, n, columns, a->buf, n, pivots->buf, b->buf, n)
    *info = type == FLOAT32     ? GESV(LAPACKE_sgesv_work)
            : type == FLOAT64   ? GESV(LAPACKE_dgesv_work)
            : type == COMPLEX64 ? GESV(LAPACKE_cgesv_work)
                                : GESV(LAPACKE_zgesv_work);
    return true;
}

static bool potrf(const Py_buffer *a, int64_t *info)
{
    element type = element_of(a);
    if (!is_matrix(a, type) || a->shape[0] != a->shape[1]) {
        return false;
    }
    /* The lower triangle in C order is the upper one in column order. */
    lapack_int n = a->shape[0];
#define POTRF(name) BLAS(name)(LAPACK_COL_MAJOR, 'U', n, a->buf, n)
    *info = type == FLOAT32     ? POTRF(LAPACKE_spotrf_work)
            : type == FLOAT64   ? POTRF(LAPACKE_dpotrf_work)
            : type == COMPLEX64 ? POTRF(LAPACKE_cpotrf_work)
                                : POTRF(LAPACKE_zpotrf_work);
    for (lapack_int row = 0; row < n; row++) {
        char *above = (char *)a->buf + (row * n + row + 1) * a->itemsize;
        memset(above, 0, (size_t)((n - row - 1) * a->itemsize));
    }
    return true;
}

static PyObject *py_potrf(PyObject *Py_UNUSED(module), PyObject *args)
{
    return run(potrf, args, 1, (const int[]){PyBUF_FORMAT | PyBUF_C_CONTIGUOUS | PyBUF_WRITABLE});
}

static PyObject *py_gemm(PyObject *Py_UNUSED(module), PyObject *args)
{
    int input = PyBUF_FORMAT | PyBUF_ANY_CONTIGUOUS;
    int output = PyBUF_FORMAT | PyBUF_C_CONTIGUOUS | PyBUF_WRITABLE;
    return run(gemm, args, 3, (const int[]){input, input, output});
}

static PyObject *py_gesv(PyObject *Py_UNUSED(module), PyObject *args)
{
    int columns = PyBUF_FORMAT | PyBUF_F_CONTIGUOUS | PyBUF_WRITABLE;
    return run(gesv, args, 3, (const int[]){columns, columns, columns});
}

static PyObject *py_config(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused))
{
    return describe_vendor();
}

static PyMethodDef functions[] = {
    {"gemm", py_gemm, METH_VARARGS, NULL},
    {"gesv", py_gesv, METH_VARARGS, NULL},
    {"potrf", py_potrf, METH_VARARGS, NULL},
    {"config", py_config, METH_NOARGS, NULL},
    {0},
};

static PyModuleDef definition = {
    PyModuleDef_HEAD_INIT,
    .m_name = TN_MODULE,
    .m_size = -1,
    .m_methods = functions,
};

PyMODINIT_FUNC PyInit__blas(void)
{
    return bind_vendor() ? PyModule_Create(&definition) : NULL;
}
