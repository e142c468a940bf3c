/* What module.c calls for each matrix of a stack. src/tenure/_backends/blas/table.py documents
 * each. */
#ifndef TN_ROUTINES_H
#define TN_ROUTINES_H

#include <Python.h>

#include <stdbool.h>

#include "vendor.h"

#define TN_MAX_OPERANDS 4

typedef enum { FLOAT32, FLOAT64, COMPLEX64, COMPLEX128, INT64, OTHER } tn_element;

typedef struct {
    void *data;
    blasint rows, columns;
    blasint leading; /* items between columns, or with `by_rows`, between rows */
    bool by_rows;
} tn_matrix;

/* LAPACK's three kinds of scratch: items of the operands' type, real numbers, and integers. */
enum { WORK, REALS, INTEGERS, SCRATCH_KINDS };

typedef struct {
    tn_element type;
    size_t item;
    tn_matrix operands[TN_MAX_OPERANDS];
    char option;
    double number;
    bool sizing; /* only set `counts` */
    blasint counts[SCRATCH_KINDS];
    void *scratch[SCRATCH_KINDS];
} tn_call;

typedef struct {
    const char *name;
    /* Three letters for each operand: its type, its rows and its columns. The types T (the call's
     * type), R (its real form) and I (int64) are writable and in column order; t is read-only, in
     * either order. Equal letters mean equal lengths. p is min(m, n), x is max(m, n), and only z
     * can be 0. */
    const char *signature;
    int64_t (*run)(tn_call *call); /* without the GIL. Returns LAPACK's `info` */
    bool has_scratch; /* if so, `run` is first called for `sizing`, in double precision */
} tn_routine;

/* Each ends with an entry of zeros. */
extern const tn_routine tn_products[], tn_decompositions[];

/* The vendor's folder defines these. The first sets an exception if it fails. */
bool tn_bind_vendor(void);
PyObject *tn_describe_vendor(void);

static inline char *tn_item_at(const tn_call *call, tn_matrix matrix, blasint row, blasint column)
{
    return (char *)matrix.data + (size_t)(row + column * matrix.leading) * call->item;
}

#endif
