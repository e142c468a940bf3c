/* The parts of an allocation that need Python: finding the calling line, collecting garbage as a
 * last resort, and recording why it failed, since NumPy's allocator interface can only return
 * NULL. */
#ifndef TN_PRESSURE_H
#define TN_PRESSURE_H

#include <Python.h>

#include "allocator/allocator.h"
#include "allocator/tracer.h"
#include "run/record.h"

#include <stdatomic.h>

typedef uintptr_t tn_allocator(const tn_request *request, tn_failure *failure);

/* Returns the calling line's site if this thread holds the GIL, and otherwise 0. */
uint16_t tn_site_if_possible(void);

/* The same under `tenure run --report`, where it must agree with the lines that malloc gives. */
uint16_t tn_site_for_report(size_t size);

/* After a failure, collects garbage and tries again, if this thread holds the GIL. */
TN_MUST_CHECK uintptr_t tn_collect_and_retry(tn_allocator *allocate, const tn_request *request,
                                             tn_failure *failure);

void tn_record_failure(const tn_failure *failure, uint16_t site);

/* The number of allocation failures so far, in all threads. */
extern atomic_size_t tn_failures;

/* Returns the site to record for a request. */
static inline uint16_t tn_site_for(const tn_account *account, size_t size)
{
    if (tn_tracing()) {
        return tn_recording() ? tn_site_for_report(size) : tn_site_if_possible();
    }
    return size >= tn_site_threshold(account) ? tn_site_if_possible() : 0;
}

/* Allocates. On failure, collects garbage and tries again. */
static inline uintptr_t tn_allocate_or_collect(tn_allocator *allocate, const tn_request *request)
{
    tn_failure failure;
    uintptr_t address = allocate(request, &failure);
    return address ? address : tn_collect_and_retry(allocate, request, &failure);
}

TN_MUST_CHECK bool tn_register_pressure(PyObject *module);

#endif
