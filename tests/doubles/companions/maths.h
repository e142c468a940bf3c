/* Linear algebra as plain loops over host memory, in each of the four types. The contracts are
 * BLAS's and LAPACK's: pivots and `info` count from 1, and a factor of 0 means "not read". */
#ifndef MATHS_H
#define MATHS_H

#include "companion.h"

/* As cublasOperation_t. */
typedef enum { PLAIN, TRANSPOSED, ADJOINT } form;

/* c = alpha op(a) op(b) + beta c, or c = alpha op(a) + beta op(b). */
typedef struct {
    matrix a, b, c;
    form form_a, form_b;
    _Alignas(16) char alpha[16], beta[16];
} operands;

typedef struct {
    bool (*is_zero)(const void *scalar);
    void (*gemm)(const operands *in);
    void (*geam)(const operands *in);
    void (*trsm)(const operands *in); /* c = alpha op(a)^-1 c, with op(a) read as lower */
    int (*getrf)(matrix a, int64_t *pivots);
    void (*getrs)(matrix a, form form_a, const int64_t *pivots, matrix b);
    int (*potrf)(matrix a, bool upper);
} maths;

/* `type` is one that has an item_size. */
__attribute__((visibility("hidden"))) const maths *maths_of(cudaDataType type);

#endif
