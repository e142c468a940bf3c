/* Fault injection, for tenure.testing.sweep_failures. Each step that can run out of memory or disk
 * is a fault point, and asks here first whether it must fail. Any thread may call these functions,
 * with or without the allocator's lock. */
#ifndef TN_FAULTS_H
#define TN_FAULTS_H

#include "common/preload.h"

#include <stdatomic.h>
#include <stdlib.h>

/* The number of the first point that fails, counted from 1. 0 if injection is off. */
extern atomic_size_t tn_first_fault;

/* Makes point number `first` fail, counted from now, and if `lasting` every later point too. 0
 * turns injection off. Returns how many points were passed since the last call. */
size_t tn_inject_faults(size_t first, bool lasting);

bool tn_pass_fault_point(void);

static inline bool tn_injecting_faults(void)
{
    return __builtin_expect(atomic_load_explicit(&tn_first_fault, memory_order_relaxed) != 0, 0);
}

static inline bool tn_should_inject_fault(void)
{
    return tn_injecting_faults() && tn_pass_fault_point();
}

/* A preloaded malloc sends large requests to the core, which may be holding its lock. These
 * functions never do. What they return is freed with `free`. */
extern tn_system_allocator tn_libc;

/* The core allocates its own metadata with these, so that each call is a fault point. */

static inline void *tn_malloc(size_t size)
{
    return tn_should_inject_fault() ? NULL : tn_libc.malloc(size);
}

static inline void *tn_calloc(size_t count, size_t width)
{
    return tn_should_inject_fault() ? NULL : tn_libc.calloc(count, width);
}

#endif
