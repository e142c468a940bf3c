/* Casts with NumPy's own loops. NumPy lends them only inside a buffered iterator, which casts its
 * buffer into an array as it moves on. */
#ifndef TN_CASTER_H
#define TN_CASTER_H

#include "numpy_api.h"

#include "common/base.h"

typedef struct {
    NpyIter *iterator; /* NULL until it is open */
    NpyIter_IterNextFunc *flush;
    char *array;
    size_t from_size, to_size;
} tn_caster;

/* These two need the GIL. `array` has room for `items` of dtype `to`, and outlasts the caster. */
TN_MUST_CHECK bool tn_caster_open(tn_caster *caster, PyArray_Descr *from, PyArray_Descr *to,
                                  char *array, npy_intp items);
void tn_caster_close(tn_caster *caster);

/* Takes its operands as a loop does. Fails, with no exception, only for lack of memory. */
TN_MUST_CHECK bool tn_cast(const tn_caster *caster, char *const data[2], const ptrdiff_t strides[2],
                           ptrdiff_t count);

#endif
