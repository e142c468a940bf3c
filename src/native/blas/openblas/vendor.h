/* The bundled OpenBLAS, for module.c. */
#ifndef TN_VENDOR_H
#define TN_VENDOR_H

#define LAPACK_ILP64
#include <cblas.h>
#include <lapacke.h>

#define TN_MODULE "tenure._blas"

/* scipy-openblas64 renames its symbols, so that they meet no other BLAS in the process. */
#define BLAS(name) scipy_##name##64_

static bool bind_vendor(void)
{
    return true; /* the loader has */
}

static PyObject *describe_vendor(void)
{
    return PyUnicode_FromString(BLAS(openblas_get_config)());
}

#endif
