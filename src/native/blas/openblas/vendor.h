/* The bundled OpenBLAS, for ../routines.h. */
#ifndef TN_VENDOR_H
#define TN_VENDOR_H

#define LAPACK_ILP64
#include <cblas.h>
#include <lapacke.h>

#define TN_MODULE "tenure._blas"

/* scipy-openblas64 renames its symbols, so that they cannot clash with another BLAS. */
#define BLAS(name) scipy_##name##64_

#endif
