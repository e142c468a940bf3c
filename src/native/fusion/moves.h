/* The two loops that NumPy does not lend: a strided copy, and the choice that `where` makes. */
#ifndef TN_MOVES_H
#define TN_MOVES_H

#include "common/base.h"

/* Both take their operands as NumPy's loops do, with the result last. Items are aligned, and have
 * the `size` of a numeric dtype. */

void tn_copy(char *const data[2], const ptrdiff_t strides[2], ptrdiff_t count, size_t size);

/* The operands are the condition, the item if it is true, and the item if it is false. */
void tn_choose(char *const data[4], const ptrdiff_t strides[4], ptrdiff_t count, size_t size);

#endif
