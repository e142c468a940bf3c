/* Cuts the items of a kernel into strips, in a way that does not depend on the number of threads.
 *
 * The axes are in the order of the results' memory. A strip has one index of each axis before the
 * strip axis, a span of that axis, and all of each later axis.
 *
 * The strips that a reduction adds into the same items are a group, and are numbered consecutively.
 * Each group is cut into parts, which have separate accumulators. So threads can take any two parts
 * at once. Without a reduction, each strip is a group. */
#ifndef TN_GRID_H
#define TN_GRID_H

#include "common/base.h"

enum { TN_MAX_AXES = 64 };

typedef struct {
    int axes;
    ptrdiff_t shape[TN_MAX_AXES];
    bool reduced[TN_MAX_AXES];

    int strip_axis;
    int line_axis;                 /* the one that loops over part of a strip run along */
    ptrdiff_t span;                /* of the strip axis in a whole strip */
    ptrdiff_t inner;               /* the items for each index of the strip axis */
    ptrdiff_t packed[TN_MAX_AXES]; /* the strides, in items, of a strip in a buffer */

    size_t strips_per_group, strips_per_part, parts_per_group, parts;
} tn_grid;

typedef struct {
    ptrdiff_t index[TN_MAX_AXES]; /* of its first item, up to the strip axis */
    ptrdiff_t span;
    size_t part; /* within its group */
} tn_strip;

/* Drops the axes of length 1, and joins the neighbours that every array steps through evenly.
 * `strides` has a row of `width` for each of those arrays. */
void tn_grid_join_axes(tn_grid *grid, ptrdiff_t *strides, size_t arrays, size_t width);

/* Fills in the rest of a grid that has its `shape` and `reduced`. */
void tn_grid_cut(tn_grid *grid, ptrdiff_t max_items, size_t max_parts);

/* The number of a part's first strip. Parts are numbered through all the groups. */
size_t tn_grid_first_strip(const tn_grid *grid, size_t part);

void tn_grid_find(const tn_grid *grid, size_t number, tn_strip *strip);

/* Where an array's share of the strip starts, in bytes. */
ptrdiff_t tn_grid_offset(const tn_grid *grid, const tn_strip *strip, const ptrdiff_t *strides);

/* Whether one stride, the last, leads through an array's share of a strip. */
bool tn_grid_is_even(const tn_grid *grid, const ptrdiff_t *strides);

/* The lines of a strip are its runs of items along the line axis. Start from {0}. */
typedef struct {
    ptrdiff_t index[TN_MAX_AXES];
    ptrdiff_t offset, item; /* where it starts in an array, and in a buffer */
} tn_line;

ptrdiff_t tn_grid_line_length(const tn_grid *grid, const tn_strip *strip);
bool tn_grid_next_line(const tn_grid *grid, const tn_strip *strip, const ptrdiff_t *strides,
                       tn_line *line);

#endif
