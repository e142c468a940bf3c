/* MKL, for ../blas/routines.h. The functions that end in _64 take 64-bit integers, whichever
 * interface other users of MKL in the process have chosen. */
#ifndef TN_VENDOR_H
#define TN_VENDOR_H

#define MKL_ILP64
#include <mkl.h>

#define TN_MODULE "tenure_mkl._blas"

typedef MKL_INT64 blasint;

#define FOR_EACH_TYPE(X, library, routine)                                                         \
    X(library##s##routine) X(library##d##routine) X(library##c##routine) X(library##z##routine)
#define IN_DOUBLE(X, real, complex) X(LAPACKE_##real##_work_64) X(LAPACKE_##complex##_work_64)
#define FUNCTIONS(X)                                                                               \
    FOR_EACH_TYPE(X, cblas_, gemm_64)                                                              \
    FOR_EACH_TYPE(X, cblas_, gemv_64)                                                              \
    FOR_EACH_TYPE(X, cblas_, syrk_64)                                                              \
    FOR_EACH_TYPE(X, cblas_, trsm_64)                                                              \
    FOR_EACH_TYPE(X, LAPACKE_, potrf_work_64)                                                      \
    IN_DOUBLE(X, dgesv, zgesv)                                                                     \
    IN_DOUBLE(X, dgeqrf, zgeqrf)                                                                   \
    IN_DOUBLE(X, dorgqr, zungqr)                                                                   \
    IN_DOUBLE(X, dsyevd, zheevd)                                                                   \
    IN_DOUBLE(X, dgesdd, zgesdd)                                                                   \
    IN_DOUBLE(X, dgelsd, zgelsd)                                                                   \
    X(cblas_cherk_64)                                                                              \
    X(cblas_zherk_64)                                                                              \
    X(MKL_Get_Version_String)

#define DECLARE(name) __typeof__(name) *name;
extern struct tn_mkl {
    FUNCTIONS(DECLARE)
} tn_mkl;

#define BLAS(name) tn_mkl.name##_64

#endif
