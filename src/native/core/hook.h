/* All that uses NumPy's C interface: its allocator hook (NEP 49), and arrays over lent memory. */
#ifndef TN_HOOK_H
#define TN_HOOK_H

#include <Python.h>

#include "pool.h"

/* Loads NumPy's C interface. Returns -1 with an exception set on failure. */
TN_MUST_CHECK int tn_hook_init(void);

/* A new NumPy handler over a host account. Each array keeps its handler, and so its account. */
PyObject *tn_hook_handler(tn_account *account);

/* Whether an object is an ndarray, and of no subclass. */
bool tn_is_plain_array(PyObject *object);

/* The same, and its items point to nothing. */
bool tn_is_array_of_values(PyObject *object);

/* See get_numpy_handler, set_numpy_handler, set_variable and leased_array in _core.pyi. */
PyObject *tn_hook_get_handler(PyObject *module, PyObject *unused);
PyObject *tn_hook_set_handler(PyObject *module, PyObject *const *arguments, Py_ssize_t count);
PyObject *tn_set_variable(PyObject *module, PyObject *arguments);
PyObject *tn_leased_array(PyObject *module, PyObject *arguments);

#endif
