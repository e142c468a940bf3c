/* Runs all the strips of a kernel on several threads. */
#ifndef TN_TEAM_H
#define TN_TEAM_H

#include "kernel.h"

/* Caller holds the GIL, and is one of the threads. The scratch comes from NumPy's current
 * allocator. Adds each step's floating-point exceptions to `flags`. On failure, which includes
 * Ctrl-C, it sets a Python exception. */
TN_MUST_CHECK bool tn_team_run(const tn_kernel *kernel, size_t threads, int *flags);

#endif
