/* Finds the line of the user's code that is running. Callers hold the GIL. */
#ifndef TN_CALLER_H
#define TN_CALLER_H

#include <Python.h>

#include "common/base.h"

/* Returns the line's site, or 0 if it is unknown. It preserves any pending exception, and does not
 * let the garbage collector run. */
uint16_t tn_calling_site(void);

/* Returns that line as the string "file:line". */
PyObject *tn_calling_line(PyObject *module, PyObject *unused);

TN_MUST_CHECK bool tn_register_caller(PyObject *module);

#endif
