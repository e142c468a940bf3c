/* MKL, for ../blas/module.c. The functions that end in _64 take 64-bit integers, whichever
 * interface other users of MKL in the process have chosen. */
#ifndef TN_VENDOR_H
#define TN_VENDOR_H

#include <dlfcn.h>

#define MKL_ILP64
#include <mkl.h>

#define TN_MODULE "tenure_mkl._blas"

typedef MKL_INT64 blasint;

#define FOR_EACH_TYPE(X, library, routine)                                                         \
    X(library##s##routine) X(library##d##routine) X(library##c##routine) X(library##z##routine)
#define FUNCTIONS(X)                                                                               \
    FOR_EACH_TYPE(X, cblas_, gemm_64)                                                              \
    FOR_EACH_TYPE(X, LAPACKE_, gesv_work_64)                                                       \
    FOR_EACH_TYPE(X, LAPACKE_, potrf_work_64)                                                      \
    X(MKL_Get_Version_String)

#define DECLARE(name) __typeof__(name) *name;
static struct {
    FUNCTIONS(DECLARE)
} mkl;

#define BLAS(name) mkl.name##_64

/* The plugin's Python has loaded the library, if it came from pip. */
static bool bind_vendor(void)
{
    void *library = dlopen(TN_LIBRARY, RTLD_NOW);
#define BIND(name) &&(*(void **)&mkl.name = dlsym(library, #name))
    if (library FUNCTIONS(BIND)) {
        return true;
    }
    PyErr_Format(PyExc_ImportError, "%s. It comes with: pip install --upgrade mkl", dlerror());
    return false;
}

static PyObject *describe_vendor(void)
{
    char text[256] = "";
    mkl.MKL_Get_Version_String(text, sizeof text - 1);
    return PyUnicode_FromString(text);
}

#endif
