/* Guard mode makes a pool show the bugs that it would hide. Each block that the host can write has
 * canaries around its data, and is poisoned when new and when freed. A build under ASan also marks
 * all but the data as out of bounds, so that the bad access itself is reported.
 *
 * Callers hold the allocator's lock. A fault is printed, and aborts the process. */
#ifndef TN_GUARD_H
#define TN_GUARD_H

#include "heap/heap.h"

/* The least canary on each side. It keeps the data aligned. */
#define TN_GUARD_GAP ((size_t)64)

/* Freed bytes that a pool keeps out of use. */
#define TN_GUARD_DELAY ((size_t)64 << 20)

/* Set once, before the first pool is made. */
extern TN_HIDDEN bool tn_guarded;

/* Reads TENURE_GUARD. False if it is neither 0 nor 1. The default is on under ASan alone. */
TN_MUST_CHECK bool tn_guard_configure(void);

/* For a block that has its entry. Data that is `blank` is left for the caller to zero. */
void tn_guard_arm(const tn_block *block, bool blank);
void tn_guard_check_live(const tn_block *block);
void tn_guard_poison(const tn_block *block);
void tn_guard_check_freed(const tn_block *block);

_Noreturn void tn_guard_fail(const char *fault);

/* Tell ASan that no one, or anyone, may touch a range. They do nothing in other builds. */
void tn_guard_hide(uintptr_t address, size_t size);
void tn_guard_show(uintptr_t address, size_t size);

#endif
