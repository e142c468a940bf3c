/* Failures on purpose, for tenure.testing.sweep_failures. Each step that can fail for want of
 * memory or disk is a point that asks here first. Any thread may, with or without the lock. */
#ifndef TN_FAULTS_H
#define TN_FAULTS_H

#include "common/base.h"

#include <stdatomic.h>
#include <stdlib.h>

/* The number of the first point that fails, from 1; or 0. */
extern TN_HIDDEN atomic_size_t tn_first_fault;

/* Fails the `first` point from now, and if `lasting` every later one. 0 ends that. Returns how many
 * points were passed since the last call. */
size_t tn_inject_faults(size_t first, bool lasting);

bool tn_pass_fault_point(void);

static inline bool tn_faults_planned(void)
{
    return __builtin_expect(atomic_load_explicit(&tn_first_fault, memory_order_relaxed) != 0, 0);
}

static inline bool tn_should_inject_fault(void)
{
    return tn_faults_planned() && tn_pass_fault_point();
}

/* For the core's own records. */

static inline void *tn_malloc(size_t size)
{
    return tn_should_inject_fault() ? NULL : malloc(size);
}

static inline void *tn_calloc(size_t count, size_t width)
{
    return tn_should_inject_fault() ? NULL : calloc(count, width);
}

#endif
