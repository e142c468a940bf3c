/* All the code that uses NumPy's C API: the allocator hook (NEP 49), and leased arrays. */
#ifndef TN_NUMPY_HOOK_H
#define TN_NUMPY_HOOK_H

#include <Python.h>

#include "allocator/pool.h"

/* Loads NumPy's C interface. Returns -1 with an exception set on failure. */
TN_MUST_CHECK int tn_import_numpy(void);

/* Returns a new NumPy handler that charges a host account. Each array keeps its handler alive, and
 * so the account too. */
PyObject *tn_new_numpy_handler(tn_account *account);

/* Whether an object is exactly an ndarray, and not a subclass. */
bool tn_is_plain_array(PyObject *object);

/* The same, and its items hold no references. */
bool tn_is_array_of_values(PyObject *object);

/* A borrowed reference to an ndarray's base, or NULL. */
PyObject *tn_base_of(PyObject *array);

/* Whether an object is a writeable ndarray of numbers that owns at least `size` bytes, which came
 * from the allocator that a new array would use now. Sets no exception. */
bool tn_can_hold_a_result(PyObject *object, Py_ssize_t size);

/* See get_numpy_handler, set_numpy_handler and set_variable in _core.pyi. */
PyObject *tn_get_numpy_handler(PyObject *module, PyObject *unused);
PyObject *tn_set_numpy_handler(PyObject *module, PyObject *const *arguments, Py_ssize_t count);
PyObject *tn_set_variable(PyObject *set, PyObject *value);

TN_MUST_CHECK bool tn_register_numpy_hook(PyObject *module);

#endif
