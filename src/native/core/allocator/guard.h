/* Guard mode exposes the bugs that a pool would hide. Each block that the host can write has
 * canaries around its data, and is filled with a poison value when it is allocated and when it is
 * freed. A build with ASan also marks everything but the data as out of bounds, so that the bad
 * access itself is reported.
 *
 * Callers hold the allocator's lock. A failed check prints a message and aborts the process. */
#ifndef TN_GUARD_H
#define TN_GUARD_H

#include "heap/heap.h"

/* The minimum size of the canary on each side. It keeps the data aligned. */
#define TN_GUARD_GAP ((size_t)64)

/* Freed bytes that a pool keeps out of use. */
#define TN_QUARANTINE_SIZE ((size_t)64 << 20)

/* Set once, before the first pool is made. */
extern bool tn_guarded;

/* Reads TENURE_GUARD. By default, guard mode is on only in a build with ASan. */
void tn_guard_configure(void);

/* Returns TENURE_GUARD if it is neither 0 nor 1, and otherwise NULL. */
const char *tn_guard_bad_setting(void);

/* The block's entry must be filled in. If `zeroed`, the caller will zero the data, so it is not
 * poisoned. */
void tn_guard_arm(const tn_block *block, bool zeroed);
void tn_guard_check_live(const tn_block *block);
void tn_guard_poison(const tn_block *block);
void tn_guard_check_freed(const tn_block *block);

_Noreturn void tn_guard_fail(const char *problem);

/* These tell ASan that a range is out of bounds, or valid again. They do nothing in other
 * builds. */
void tn_guard_hide(uintptr_t address, size_t size);
void tn_guard_show(uintptr_t address, size_t size);

#endif
