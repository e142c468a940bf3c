/* A kernel is a list of elementwise steps, which are all run on one strip before the next. A value
 * that passes between steps lives in a buffer of one strip, and so stays in the processor's cache.
 * Running it does not need the GIL. */
#ifndef TN_KERNEL_H
#define TN_KERNEL_H

#include "caster.h"
#include "grid.h"

enum { TN_MAX_OPERANDS = 8, TN_NO_BUFFER = -1 };

/* The contents of the capsule that NumPy's `ufunc._get_strided_loop` fills in. */
#define TN_LOOP_CAPSULE "numpy_1.24_ufunc_call_info"
typedef struct {
    PyArrayMethod_StridedLoop *run;
    PyArrayMethod_Context *context;
    NpyAuxData *auxiliary;
    npy_bool needs_gil, sets_no_flags;
} tn_loop;

typedef struct {
    char *data; /* of an array, or NULL for a value that only passes between steps */
    ptrdiff_t *strides;
    PyArray_Descr *dtype;
    size_t size; /* of an item */
    int last_step;
    int buffer;
} tn_value;

typedef struct {
    enum { TN_UFUNC, TN_CAST, TN_WHERE, TN_REDUCE } kind;
    const tn_loop *loop;
    int caster; /* the first step that casts between the same dtypes */
    int inputs, count, operands[TN_MAX_OPERANDS]; /* numbers of values, with the outputs last */
} tn_step;

typedef struct {
    tn_grid grid;
    int value_count, step_count;
    tn_value *values;
    tn_step *steps;
    ptrdiff_t part_stride; /* between the accumulators of a reduction, which is the last step */
    int buffers;
    size_t buffer_size;
} tn_kernel;

/* What one thread needs to run strips. */
typedef struct {
    char **data;        /* for each value, in the current strip */
    ptrdiff_t *strides; /* likewise */
    tn_caster *casters; /* for each step */
    int *flags;         /* for each step, the floating-point exceptions that it has raised */
} tn_workbench;

/* Cuts the grid, and gives buffers to the values that need them. */
void tn_kernel_plan(tn_kernel *kernel, ptrdiff_t max_items, size_t max_parts);

size_t tn_workbench_size(const tn_kernel *kernel);

/* These two need the GIL. Close it even if opening fails. */
TN_MUST_CHECK bool tn_workbench_open(tn_workbench *bench, const tn_kernel *kernel, char *memory);
void tn_workbench_close(tn_workbench *bench, const tn_kernel *kernel);

/* Returns false if a loop has set a Python exception, or if a cast lacked memory. */
bool tn_kernel_run(const tn_kernel *kernel, size_t strip, const tn_workbench *bench);

#endif
