/* The quick half of reusing a temporary's memory. _array/temporaries.py explains the whole. */
#ifndef TN_TEMPORARIES_H
#define TN_TEMPORARIES_H

#include <Python.h>

#include <stdbool.h>
#include <stdint.h>

/* Whether an item of a tuple of arguments is a handle with one other reference, and is the only
 * user of a large ndarray that may be overwritten. Sets no exception. */
bool tn_may_be_temporary(PyObject *argument);

/* The address of the running frame's variables, which its value stack follows. Returns 0 if
 * `frame` is not that frame, or if this Python's layout is unknown. */
uintptr_t tn_variables_of(PyFrameObject *frame);

#endif
