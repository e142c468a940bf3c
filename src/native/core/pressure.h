/* The last resorts of an allocation that Python asked for: collect garbage, then remember why it
 * failed, since NumPy's allocator interface can only say NULL. */
#ifndef TN_PRESSURE_H
#define TN_PRESSURE_H

#include <Python.h>

#include "pool.h"

/* tn_allocate, tried again after a garbage collection if the caller holds the GIL. */
TN_MUST_CHECK uintptr_t tn_allocate_or_collect(tn_account *account, size_t size, bool zeroed);

void tn_remember_refusal(const tn_refusal *why);

/* Returns and forgets this thread's last refusal: (size, budget, live, code), or None. */
PyObject *tn_take_refusal(PyObject *module, PyObject *unused);

#endif
