/* All that uses NumPy's C interface: its allocator hook (NEP 49), and arrays over lent memory. */
#ifndef TN_NUMPY_HOOK_H
#define TN_NUMPY_HOOK_H

#include <Python.h>

#include "allocator/pool.h"

/* Loads NumPy's C interface. Returns -1 with an exception set on failure. */
TN_MUST_CHECK int tn_hook_init(void);

/* A new NumPy handler over a host account. Each array keeps its handler, and so its account. */
PyObject *tn_hook_handler(tn_account *account);

/* Whether an object is an ndarray, and of no subclass. */
bool tn_is_plain_array(PyObject *object);

/* The same, and its items point to nothing. */
bool tn_is_array_of_values(PyObject *object);

/* See set_numpy_handler in _core.pyi. */
PyObject *tn_hook_set_handler(PyObject *module, PyObject *const *arguments, Py_ssize_t count);

TN_MUST_CHECK bool tn_register_numpy_hook(PyObject *module);

#endif
