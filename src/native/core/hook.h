/* Routes NumPy's array memory to an account, through its allocator interface (NEP 49). */
#ifndef TN_HOOK_H
#define TN_HOOK_H

#include <Python.h>

#include "pool.h"

/* Loads NumPy's C interface. Returns -1 with an exception set on failure. */
TN_MUST_CHECK int tn_hook_init(void);

/* A new NumPy handler over a host account. Each array keeps its handler, and so its account. */
PyObject *tn_hook_handler(tn_account *account);

/* Sets the handler of the current context, and returns the one before. */
PyObject *tn_hook_set_handler(PyObject *module, PyObject *handler);

#endif
