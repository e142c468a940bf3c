#include "grid.h"

/* A row this long is worth a round of calls. Shorter ones are gathered, several to a strip. */
#define LONG_ROW 256
/* A line this long is worth one call. */
#define LONG_LINE 16

static size_t divide_up(size_t dividend, size_t divisor)
{
    return (dividend + divisor - 1) / divisor;
}

void tn_grid_join_axes(tn_grid *grid, ptrdiff_t *strides, size_t arrays, size_t width)
{
    int kept = 0;
    for (int axis = 0; axis < grid->axes; axis++) {
        ptrdiff_t length = grid->shape[axis];
        if (length == 1) {
            continue;
        }
        bool joins = kept > 0;
        for (ptrdiff_t *row = strides; joins && row < strides + arrays * width; row += width) {
            joins = row[kept - 1] == row[axis] * length;
        }
        kept += !joins;
        grid->shape[kept - 1] = joins ? grid->shape[kept - 1] * length : length;
        for (ptrdiff_t *row = strides; row < strides + arrays * width; row += width) {
            row[kept - 1] = row[axis];
        }
    }
    grid->axes = kept;
}

static size_t strips_along(const tn_grid *grid, int axis)
{
    return divide_up((size_t)grid->shape[axis], axis == grid->strip_axis ? (size_t)grid->span : 1);
}

static ptrdiff_t length_in(const tn_grid *grid, ptrdiff_t span, int axis)
{
    return axis == grid->strip_axis ? span : grid->shape[axis];
}

void tn_grid_cut(tn_grid *grid, ptrdiff_t max_items, size_t max_parts)
{
    int last = grid->axes - 1, axis = last;
    grid->inner = grid->packed[last] = 1;
    while (axis > 0 && grid->shape[last] < LONG_ROW &&
           grid->shape[axis] <= max_items / grid->inner) {
        grid->inner *= grid->shape[axis];
        grid->packed[--axis] = grid->inner;
    }
    grid->strip_axis = axis;
    grid->span = (ptrdiff_t)tn_min((size_t)(max_items / grid->inner), (size_t)grid->shape[axis]);

    grid->line_axis = last;
    for (axis = last - 1; axis >= grid->strip_axis && grid->shape[last] < LONG_LINE; axis--) {
        if (length_in(grid, grid->span, axis) > length_in(grid, grid->span, grid->line_axis)) {
            grid->line_axis = axis;
        }
    }

    size_t groups = grid->strips_per_group = 1;
    for (axis = 0; axis <= grid->strip_axis; axis++) {
        *(grid->reduced[axis] ? &grid->strips_per_group : &groups) *= strips_along(grid, axis);
    }
    grid->strips_per_part = divide_up(grid->strips_per_group, max_parts);
    grid->parts_per_group = divide_up(grid->strips_per_group, grid->strips_per_part);
    grid->parts = groups * grid->parts_per_group;
}

size_t tn_grid_first_strip(const tn_grid *grid, size_t part)
{
    return part / grid->parts_per_group * grid->strips_per_group +
           part % grid->parts_per_group * grid->strips_per_part;
}

void tn_grid_find(const tn_grid *grid, size_t number, tn_strip *strip)
{
    size_t group = number / grid->strips_per_group, member = number % grid->strips_per_group;
    strip->part = member / grid->strips_per_part;
    for (int axis = grid->strip_axis; axis >= 0; axis--) {
        size_t *rest = grid->reduced[axis] ? &member : &group, count = strips_along(grid, axis);
        strip->index[axis] = (ptrdiff_t)(*rest % count);
        *rest /= count;
    }
    ptrdiff_t start = strip->index[grid->strip_axis] *= grid->span;
    ptrdiff_t left = grid->shape[grid->strip_axis] - start;
    strip->span = left < grid->span ? left : grid->span;
}

ptrdiff_t tn_grid_offset(const tn_grid *grid, const tn_strip *strip, const ptrdiff_t *strides)
{
    ptrdiff_t offset = 0;
    for (int axis = 0; axis <= grid->strip_axis; axis++) {
        offset += strip->index[axis] * strides[axis];
    }
    return offset;
}

bool tn_grid_is_even(const tn_grid *grid, const ptrdiff_t *strides)
{
    for (int axis = grid->strip_axis; axis < grid->axes; axis++) {
        if (strides[axis] != grid->packed[axis] * strides[grid->axes - 1]) {
            return false;
        }
    }
    return true;
}

ptrdiff_t tn_grid_line_length(const tn_grid *grid, const tn_strip *strip)
{
    return length_in(grid, strip->span, grid->line_axis);
}

bool tn_grid_next_line(const tn_grid *grid, const tn_strip *strip, const ptrdiff_t *strides,
                       tn_line *line)
{
    for (int axis = grid->axes - 1; axis >= grid->strip_axis; axis--) {
        if (axis == grid->line_axis) {
            continue;
        }
        bool wraps = line->index[axis] + 1 == length_in(grid, strip->span, axis);
        ptrdiff_t move = wraps ? -line->index[axis] : 1;
        line->index[axis] += move;
        line->offset += move * strides[axis];
        line->item += move * grid->packed[axis];
        if (!wraps) {
            return true;
        }
    }
    return false;
}
