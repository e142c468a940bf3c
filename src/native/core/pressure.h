/* The last resorts of an allocation that Python asked for: collect garbage, then remember why it
 * failed, since NumPy's allocator interface can only say NULL. */
#ifndef TN_PRESSURE_H
#define TN_PRESSURE_H

#include <Python.h>

#include "pool.h"

typedef uintptr_t tn_allocator(tn_account *account, size_t size, bool zeroed, tn_refusal *why);

/* Calls `allocate`, and again after a garbage collection if the caller holds the GIL. */
TN_MUST_CHECK uintptr_t tn_allocate_or_collect(tn_allocator *allocate, tn_account *account,
                                               size_t size, bool zeroed);

void tn_remember_refusal(const tn_refusal *why);

/* How many refusals this thread has met, and the last as (size, budget, live, code). */
PyObject *tn_refusal_count(PyObject *module, PyObject *unused);
PyObject *tn_last_refusal(PyObject *module, PyObject *unused);

#endif
