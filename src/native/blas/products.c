/* Products, and the steps of a Cholesky factorisation. All four types, and no scratch. */
#include "routines.h"

#include <string.h>

/* CALL takes the letter of the type, and the two scalars as CBLAS wants them for it. */
#define BY_TYPE(CALL, alpha, beta)                                                                 \
    (call->type == FLOAT32     ? CALL(s, alpha, beta)                                              \
     : call->type == FLOAT64   ? CALL(d, alpha, beta)                                              \
     : call->type == COMPLEX64 ? CALL(c, (float[2]){alpha}, (float[2]){beta})                      \
                               : CALL(z, (double[2]){alpha}, (double[2]){beta}))

#define ORDER(matrix) ((matrix).by_rows ? CblasTrans : CblasNoTrans)
#define AT(matrix) (matrix).data, (matrix).leading

static tn_matrix transposed(tn_matrix m)
{
    return (tn_matrix){m.data, m.columns, m.rows, m.leading, !m.by_rows};
}

static void times_vector(const tn_call *call, tn_matrix a, tn_matrix x, tn_matrix y, int beta)
{
    tn_matrix stored = a.by_rows ? transposed(a) : a;
#define GEMV(t, one, keep)                                                                         \
    BLAS(cblas_##t##gemv)(CblasColMajor, ORDER(a), stored.rows, stored.columns, one, AT(a),        \
                          x.data, x.by_rows ? x.leading : 1, keep, y.data,                         \
                          y.by_rows ? y.leading : 1)
    BY_TYPE(GEMV, 1, beta);
}

/* Copies the upper triangle to the lower, in squares that fit the cache. */
static inline void mirror(tn_matrix c, size_t item)
{
    enum { SIDE = 32 };
    char *data = c.data;
    for (blasint first = 0; first < c.rows; first += SIDE) {
        for (blasint j = 0; j < first + SIDE && j < c.rows; j++) {
            for (blasint i = j < first ? first : j + 1; i < first + SIDE && i < c.rows; i++) {
                memcpy(data + (i + j * c.leading) * item, data + (j + i * c.leading) * item, item);
            }
        }
    }
}

static void times_own_transpose(const tn_call *call, tn_matrix a, tn_matrix c)
{
#define SYRK(t, one, zero)                                                                         \
    BLAS(cblas_##t##syrk)(CblasColMajor, CblasUpper, ORDER(a), a.rows, a.columns, one, AT(a),      \
                          zero, AT(c))
    BY_TYPE(SYRK, 1, 0);
    call->item == 4 ? mirror(c, 4) : call->item == 8 ? mirror(c, 8) : mirror(c, 16);
}

static int64_t gemm(tn_call *call)
{
    tn_matrix a = call->operands[0], b = call->operands[1], c = call->operands[2];
    int beta = call->option == '+';
    bool own = a.data == b.data && a.leading == b.leading && a.by_rows != b.by_rows;
    if (c.columns == 1) {
        times_vector(call, a, b, c, beta);
    } else if (c.rows == 1) {
        times_vector(call, transposed(b), transposed(a), transposed(c), beta);
    } else if (own && c.rows == c.columns && !beta) {
        times_own_transpose(call, a, c);
    } else {
#define GEMM(t, one, keep)                                                                         \
    BLAS(cblas_##t##gemm)(CblasColMajor, ORDER(a), ORDER(b), c.rows, c.columns, a.columns, one,    \
                          AT(a), AT(b), keep, AT(c))
        BY_TYPE(GEMM, 1, beta);
    }
    return 0;
}

static int64_t downdate(tn_call *call)
{
    tn_matrix x = call->operands[0], y = call->operands[1], c = call->operands[2];
    if (x.data == y.data && x.leading == y.leading && c.rows == c.columns) {
#define HERK(name)                                                                                 \
    BLAS(name)(CblasColMajor, CblasUpper, CblasConjTrans, c.rows, x.rows, -1, AT(x), 1, AT(c))
        call->type == FLOAT32     ? HERK(cblas_ssyrk)
        : call->type == FLOAT64   ? HERK(cblas_dsyrk)
        : call->type == COMPLEX64 ? HERK(cblas_cherk)
                                  : HERK(cblas_zherk);
    } else {
#define DOWNDATE(t, minus_one, one)                                                                \
    BLAS(cblas_##t##gemm)(CblasColMajor, CblasConjTrans, CblasNoTrans, c.rows, c.columns, x.rows,  \
                          minus_one, AT(x), AT(y), one, AT(c))
        BY_TYPE(DOWNDATE, -1, 1);
    }
    return 0;
}

static int64_t trsm(tn_call *call)
{
    tn_matrix u = call->operands[0], b = call->operands[1];
#define TRSM(t, one, unused)                                                                       \
    BLAS(cblas_##t##trsm)(CblasColMajor, CblasLeft, CblasUpper, CblasConjTrans, CblasNonUnit,      \
                          b.rows, b.columns, one, AT(u), AT(b))
    BY_TYPE(TRSM, 1, 0);
    return 0;
}

static int64_t potrf(tn_call *call)
{
    tn_matrix a = call->operands[0];
#define POTRF(t, unused, nor) BLAS(LAPACKE_##t##potrf_work)(LAPACK_COL_MAJOR, 'U', a.rows, AT(a))
    int64_t info = BY_TYPE(POTRF, 0, 0);
    for (blasint j = 0; j < a.rows; j++) {
        memset(tn_item_at(call, a, j + 1, j), 0, (size_t)(a.rows - j - 1) * call->item);
    }
    return info;
}

const tn_routine tn_products[] = {
    {"gemm", "tmk tkn Tmn", gemm, false},
    {"downdate", "Tkm Tkn Tmn", downdate, false},
    {"trsm", "Tnn Tnk", trsm, false},
    {"potrf", "Tnn", potrf, false},
    {0},
};
