/* LAPACK in double precision. In column order, LAPACKE's _work functions allocate nothing. When
 * called with a length of -1, they store the length that they need in the first item of each
 * scratch array. */
#include "routines.h"

#include <math.h>

#define IS_REAL (call->type == FLOAT64)
#define LAPACK(name, ...) BLAS(LAPACKE_##name##_work)(LAPACK_COL_MAJOR, __VA_ARGS__)
#define AT(matrix) (matrix).data, (matrix).leading
#define SCRATCH(kind) call->scratch[kind], call->sizing ? -1 : call->counts[kind]

#define NOT_FINITE (-4) /* as LAPACK reports a NaN */

static int64_t gesv(tn_call *call)
{
    tn_matrix a = call->operands[0], b = call->operands[1];
    if (call->sizing) {
        call->counts[INTEGERS] = a.rows;
        return 0;
    }
#define GESV(name) LAPACK(name, a.rows, b.columns, AT(a), call->scratch[INTEGERS], AT(b))
    return IS_REAL ? GESV(dgesv) : GESV(zgesv);
}

static int64_t geqrf(tn_call *call)
{
    tn_matrix a = call->operands[0], tau = call->operands[1];
#define GEQRF(name) LAPACK(name, a.rows, a.columns, AT(a), tau.data, SCRATCH(WORK))
    return IS_REAL ? GEQRF(dgeqrf) : GEQRF(zgeqrf);
}

static int64_t ungqr(tn_call *call)
{
    tn_matrix tau = call->operands[0], q = call->operands[1];
#define UNGQR(name) LAPACK(name, q.rows, q.columns, tau.rows, AT(q), tau.data, SCRATCH(WORK))
    return IS_REAL ? UNGQR(dorgqr) : UNGQR(zungqr);
}

static int64_t eigen(tn_call *call, char job)
{
    tn_matrix a = call->operands[0], values = call->operands[1];
#define HEEVD(name, ...)                                                                           \
    LAPACK(name, job, call->option, a.rows, AT(a), values.data, SCRATCH(WORK), __VA_ARGS__)
    return IS_REAL ? HEEVD(dsyevd, SCRATCH(INTEGERS))
                   : HEEVD(zheevd, SCRATCH(REALS), SCRATCH(INTEGERS));
}

static int64_t heevd(tn_call *call)
{
    return eigen(call, 'V');
}

static int64_t heevd_values(tn_call *call)
{
    return eigen(call, 'N');
}

/* Returns NaN if any item is NaN, or else infinity if any is infinite, or else 0. LAPACK's SVD can
 * loop for ever on an infinity. */
static double worst_item(const tn_call *call, tn_matrix a)
{
    double worst = 0;
    for (blasint j = 0; j < a.columns; j++) {
        const double *column = (const double *)tn_item_at(call, a, 0, j);
        for (blasint i = 0, parts = a.rows * (IS_REAL ? 1 : 2); i < parts; i++) {
            if (__builtin_expect(!isfinite(column[i]), 0)) {
                worst += fabs(column[i]);
            }
        }
    }
    return worst;
}

static void fill_with_nan(tn_matrix a, int parts)
{
    for (blasint j = 0; j < a.columns; j++) {
        for (blasint i = 0; i < a.rows * parts; i++) {
            ((double *)a.data)[i + j * a.leading * parts] = NAN;
        }
    }
}

static int64_t singular(tn_call *call, char job, tn_matrix u, tn_matrix vh)
{
    tn_matrix a = call->operands[0], s = call->operands[1];
    blasint p = s.rows, x = a.rows + a.columns - p;
    double worst = call->sizing ? 0 : worst_item(call, a);
    if (worst != 0) {
        fill_with_nan(s, 1);
        fill_with_nan(u, IS_REAL ? 1 : 2);
        fill_with_nan(vh, IS_REAL ? 1 : 2);
        return isnan(worst) ? NOT_FINITE : 0;
    }
    /* LAPACK does not report these two lengths. The formulas are from its manual. */
    blasint most = 5 * p + 5 > 2 * x + 2 * p + 1 ? 5 * p + 5 : 2 * x + 2 * p + 1;
    call->counts[REALS] = IS_REAL ? 0 : p * (job == 'N' ? 7 : most);
    call->counts[INTEGERS] = 8 * p;
#define GESDD(name, ...)                                                                           \
    LAPACK(name, job, a.rows, a.columns, AT(a), s.data, AT(u), AT(vh), SCRATCH(WORK), __VA_ARGS__)
    return IS_REAL ? GESDD(dgesdd, call->scratch[INTEGERS])
                   : GESDD(zgesdd, call->scratch[REALS], call->scratch[INTEGERS]);
}

static int64_t gesdd_full(tn_call *call)
{
    return singular(call, 'A', call->operands[2], call->operands[3]);
}

static int64_t gesdd(tn_call *call)
{
    return singular(call, 'S', call->operands[2], call->operands[3]);
}

static int64_t gesdd_values(tn_call *call)
{
    tn_matrix none = {.leading = 1};
    return singular(call, 'N', none, none);
}

static int64_t gelsd(tn_call *call)
{
    tn_matrix a = call->operands[0], b = call->operands[1], s = call->operands[2];
    if (!call->sizing && worst_item(call, a) != 0) {
        return NOT_FINITE;
    }
#define GELSD(name, ...)                                                                           \
    LAPACK(name, a.rows, a.columns, b.columns, AT(a), AT(b), s.data, call->number,                 \
           call->operands[3].data, SCRATCH(WORK), __VA_ARGS__)
    return IS_REAL ? GELSD(dgelsd, call->scratch[INTEGERS])
                   : GELSD(zgelsd, call->scratch[REALS], call->scratch[INTEGERS]);
}

const tn_routine tn_decompositions[] = {
    {"gesv", "Tnn Tnz", gesv, true},
    {"geqrf", "Tmn Tp1", geqrf, true},
    {"ungqr", "Tk1 Tmn", ungqr, true},
    {"heevd", "Tnn Rn1", heevd, true},
    {"heevd_values", "Tnn Rn1", heevd_values, true},
    {"gesdd_full", "Tmn Rp1 Tmm Tnn", gesdd_full, true},
    {"gesdd", "Tmn Rp1 Tmp Tpn", gesdd, true},
    {"gesdd_values", "Tmn Rp1", gesdd_values, true},
    {"gelsd", "Tmn Txk Rp1 I11", gelsd, true},
    {0},
};
