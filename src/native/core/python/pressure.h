/* What an allocation needs of Python: the line that asked, a garbage collection as the last resort,
 * and a record of why it failed, since NumPy's allocator interface can only say NULL. */
#ifndef TN_PRESSURE_H
#define TN_PRESSURE_H

#include <Python.h>

#include "allocator/allocator.h"
#include "allocator/tracer.h"

#include <stdatomic.h>

typedef uintptr_t tn_allocator(const tn_request *ask, tn_failure *why);

/* The calling line, if this thread holds the GIL. */
uint16_t tn_site_if_possible(void);

/* After a refusal: collects garbage and tries again if this thread holds the GIL. */
TN_MUST_CHECK uintptr_t tn_collect_and_retry(tn_allocator *allocate, const tn_request *ask,
                                             tn_failure *why);

void tn_remember_failure(const tn_failure *why, uint16_t site);

/* How many there have been, in all threads. */
extern atomic_size_t tn_failures;

/* Fills in the request's site. */
static inline uintptr_t tn_allocate_or_collect(tn_allocator *allocate, tn_request ask)
{
    ask.site = ask.size >= ask.account->named_from || tn_tracing() ? tn_site_if_possible() : 0;
    tn_failure why;
    uintptr_t address = allocate(&ask, &why);
    return address ? address : tn_collect_and_retry(allocate, &ask, &why);
}

TN_MUST_CHECK bool tn_register_pressure(PyObject *module);

#endif
