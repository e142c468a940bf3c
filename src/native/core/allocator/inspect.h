/* Questions that walk the pools and change nothing. Callers hold the allocator's lock. */
#ifndef TN_INSPECT_H
#define TN_INSPECT_H

#include "allocator/allocator.h"

#define TN_HOLDERS 5

/* Visits the live allocations of a place. */
typedef void tn_visitor(const tn_block *block, tn_entry entry, void *state);
void tn_each_entry(const tn_place *place, tn_visitor *visit, void *state);

/* What is live where a request was refused, and the lines that hold the most of it. */
typedef struct {
    size_t live;
    struct {
        uint16_t site; /* 0 after the last */
        size_t size;
    } largest[TN_HOLDERS];
} tn_holders;

tn_holders tn_find_holders(const tn_failure *why);

/* Leaves out the reserves of open workspaces. */
size_t tn_place_cached(const tn_place *place);

/* The pool whose memory, in use, has that address among those of the place. NULL if none has. */
const tn_pool *tn_pool_at(const tn_place *place, uintptr_t address);

/* Returns the first broken invariant of a place, or NULL. In guard mode, it also aborts if a canary
 * or a freed block was written. */
TN_MUST_CHECK const char *tn_check(const tn_place *place);

/* For guard mode to call on each allocation: aborts on a fault. It checks so seldom that the cost
 * of a call does not grow with the number of blocks. */
void tn_check_now_and_then(const tn_place *place);

#endif
