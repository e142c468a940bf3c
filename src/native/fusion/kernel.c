#include "kernel.h"

#include "moves.h"

#include <fenv.h>
#include <string.h>

#define MAX_SCRATCH (512 * 1024)
#define ALIGNMENT 64
#define REPORTED (FE_DIVBYZERO | FE_OVERFLOW | FE_UNDERFLOW | FE_INVALID)
/* The array that every caster writes to. */
#define CAST_BUFFER 0

/* Gives each value that passes between steps a buffer that is free for its whole life. A step never
 * writes where it reads, since NumPy's loops may then take a path that rounds differently. */
static void share_buffers(tn_kernel *kernel)
{
    for (int step = 0; step < kernel->step_count; step++) {
        for (int i = 0; i < kernel->steps[step].count; i++) {
            kernel->values[kernel->steps[step].operands[i]].last_step = step;
        }
    }
    int unused[kernel->value_count], spare = 0;
    kernel->buffers = CAST_BUFFER + 1;
    for (int number = 0; number < kernel->step_count; number++) {
        const tn_step *step = &kernel->steps[number];
        for (int i = step->inputs; i < step->count; i++) {
            tn_value *output = &kernel->values[step->operands[i]];
            if (!output->data) {
                output->buffer = spare ? unused[--spare] : kernel->buffers++;
            }
        }
        for (int i = 0; i < step->count; i++) {
            tn_value *value = &kernel->values[step->operands[i]];
            if (!value->data && value->last_step == number) {
                unused[spare++] = value->buffer;
                value->last_step = -1; /* it may be two of the operands */
            }
        }
    }
}

static PyArray_Descr *dtype_of(const tn_kernel *kernel, const tn_step *step, int operand)
{
    return kernel->values[step->operands[operand]].dtype;
}

static void share_casters(tn_kernel *kernel)
{
    for (tn_step *step = kernel->steps; step < kernel->steps + kernel->step_count; step++) {
        const tn_step *first = kernel->steps;
        while (step->kind == TN_CAST &&
               (first->kind != TN_CAST || dtype_of(kernel, first, 0) != dtype_of(kernel, step, 0) ||
                dtype_of(kernel, first, 1) != dtype_of(kernel, step, 1))) {
            first++;
        }
        step->caster = (int)(first - kernel->steps);
    }
}

void tn_kernel_plan(tn_kernel *kernel, ptrdiff_t max_items, size_t max_parts)
{
    share_casters(kernel);
    share_buffers(kernel);
    size_t size = 1, most = (size_t)kernel->buffers;
    for (tn_value *value = kernel->values; value < kernel->values + kernel->value_count; value++) {
        size = value->size > size ? value->size : size;
        most += value->data != NULL;
    }
    while (max_items > 1 && most * (size_t)max_items * size > MAX_SCRATCH) {
        max_items /= 2;
    }
    tn_grid_cut(&kernel->grid, max_items, max_parts);

    const tn_step *last = &kernel->steps[kernel->step_count - 1];
    for (int i = 0; i < kernel->value_count; i++) {
        tn_value *value = &kernel->values[i];
        bool accumulates = last->kind == TN_REDUCE && i == last->operands[1];
        if (value->data && !accumulates && !tn_grid_is_even(&kernel->grid, value->strides)) {
            value->buffer = kernel->buffers++; /* an input, since results are contiguous */
        }
    }
    /* Without the gap, NumPy 2.0 takes neighbours to overlap. */
    size_t items = (size_t)(kernel->grid.span * kernel->grid.inner);
    kernel->buffer_size = tn_round_up(items * size, ALIGNMENT) + ALIGNMENT;
}

size_t tn_workbench_size(const tn_kernel *kernel)
{
    size_t tables = (size_t)kernel->value_count * (sizeof(char *) + sizeof(ptrdiff_t)) +
                    (size_t)kernel->step_count * (sizeof(tn_caster) + sizeof(int));
    return tn_round_up(tables, ALIGNMENT) + ALIGNMENT +
           (size_t)kernel->buffers * kernel->buffer_size;
}

bool tn_workbench_open(tn_workbench *bench, const tn_kernel *kernel, char *memory)
{
    memset(memory, 0, tn_workbench_size(kernel) - (size_t)kernel->buffers * kernel->buffer_size);
    bench->casters = (tn_caster *)memory;
    bench->data = (char **)(bench->casters + kernel->step_count);
    bench->strides = (ptrdiff_t *)(bench->data + kernel->value_count);
    bench->flags = (int *)(bench->strides + kernel->value_count);
    char *scratch = (char *)tn_round_up((size_t)(bench->flags + kernel->step_count), ALIGNMENT);
    for (int i = 0; i < kernel->value_count; i++) {
        const tn_value *value = &kernel->values[i];
        if (value->buffer == TN_NO_BUFFER) {
            bench->strides[i] = value->strides[kernel->grid.axes - 1];
        } else {
            bench->data[i] = scratch + (size_t)value->buffer * kernel->buffer_size;
            bench->strides[i] = (ptrdiff_t)value->size;
        }
    }
    for (int i = 0; i < kernel->step_count; i++) {
        const tn_step *step = &kernel->steps[i];
        if (step->kind == TN_CAST && step->caster == i &&
            !tn_caster_open(&bench->casters[i], dtype_of(kernel, step, 0),
                            dtype_of(kernel, step, 1), scratch + CAST_BUFFER * kernel->buffer_size,
                            kernel->grid.span * kernel->grid.inner)) {
            return false;
        }
    }
    return true;
}

void tn_workbench_close(tn_workbench *bench, const tn_kernel *kernel)
{
    for (int i = 0; i < kernel->step_count; i++) {
        tn_caster_close(&bench->casters[i]);
    }
}

static void gather(const tn_grid *grid, const tn_strip *strip, const tn_value *value, char *from,
                   char *to)
{
    ptrdiff_t size = (ptrdiff_t)value->size, length = tn_grid_line_length(grid, strip);
    ptrdiff_t strides[] = {value->strides[grid->line_axis], grid->packed[grid->line_axis] * size};
    tn_line line = {0};
    do {
        tn_copy((char *[]){from + line.offset, to + line.item * size}, strides, length,
                value->size);
    } while (tn_grid_next_line(grid, strip, value->strides, &line));
}

static bool call(const tn_loop *loop, char *const *data, const ptrdiff_t *strides, npy_intp count)
{
    return loop->run(loop->context, data, &count, strides, loop->auxiliary) == 0;
}

/* Where a line's accumulator has no stride, NumPy's loop knows to reduce, and sums pairwise. */
static bool accumulate(const tn_kernel *kernel, const tn_strip *strip, const tn_step *step,
                       char *const data[2], ptrdiff_t stride)
{
    const tn_grid *grid = &kernel->grid;
    const ptrdiff_t *into = kernel->values[step->operands[1]].strides;
    int axis = grid->line_axis;
    ptrdiff_t strides[] = {into[axis], grid->packed[axis] * stride, into[axis]};
    ptrdiff_t length = tn_grid_line_length(grid, strip);
    tn_line line = {0};
    do {
        char *total = data[1] + (ptrdiff_t)strip->part * kernel->part_stride + line.offset;
        if (!call(step->loop, (char *[]){total, data[0] + line.item * stride, total}, strides,
                  length)) {
            return false;
        }
    } while (tn_grid_next_line(grid, strip, into, &line));
    return true;
}

static bool run_step(const tn_kernel *kernel, const tn_strip *strip, const tn_step *step,
                     const tn_workbench *bench)
{
    char *data[TN_MAX_OPERANDS] = {0};
    ptrdiff_t strides[TN_MAX_OPERANDS] = {0}, count = strip->span * kernel->grid.inner;
    for (int i = 0; i < step->count; i++) {
        data[i] = bench->data[step->operands[i]];
        strides[i] = bench->strides[step->operands[i]];
    }
    switch (step->kind) {
    case TN_UFUNC:
        return call(step->loop, data, strides, count);
    case TN_REDUCE:
        return accumulate(kernel, strip, step, data, strides[0]);
    case TN_WHERE:
        tn_choose(data, strides, count, kernel->values[step->operands[3]].size);
        return true;
    default:
        return tn_cast(&bench->casters[step->caster], data, strides, count);
    }
}

bool tn_kernel_run(const tn_kernel *kernel, size_t number, const tn_workbench *bench)
{
    const tn_grid *grid = &kernel->grid;
    tn_strip strip;
    tn_grid_find(grid, number, &strip);
    for (int i = 0; i < kernel->value_count; i++) {
        const tn_value *value = &kernel->values[i];
        if (!value->data) {
            continue;
        }
        char *start = value->data + tn_grid_offset(grid, &strip, value->strides);
        if (value->buffer == TN_NO_BUFFER) {
            bench->data[i] = start;
        } else {
            gather(grid, &strip, value, start, bench->data[i]);
        }
    }
    for (int i = 0; i < kernel->step_count; i++) {
        const tn_step *step = &kernel->steps[i];
        if (!run_step(kernel, &strip, step, bench)) {
            return false;
        }
        /* After every step: a warning names its ufunc, and some loops clear the flags. */
        int raised = fetestexcept(REPORTED);
        if (raised) {
            (void)feclearexcept(raised);
            bench->flags[i] |= step->loop && step->loop->sets_no_flags ? 0 : raised;
        }
    }
    return true;
}
