/* Finds the line of the user's code that is running. Callers hold the GIL. */
#ifndef TN_CALLER_H
#define TN_CALLER_H

#include <Python.h>

#include "common/base.h"

/* 0 if it is unknown. Leaves any exception as it was, and runs no finalizer of the collector. */
uint16_t tn_calling_site(void);

/* Returns that line as the string "file:line". */
PyObject *tn_calling_line(PyObject *module, PyObject *unused);

TN_MUST_CHECK bool tn_register_caller(PyObject *module);

#endif
