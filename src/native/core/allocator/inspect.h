/* Read-only queries and checks that walk the pools. Callers hold the allocator's lock. */
#ifndef TN_INSPECT_H
#define TN_INSPECT_H

#include "allocator/allocator.h"

#define TN_HOLDERS 5

/* Visits the live allocations of a place. */
typedef void tn_visitor(const tn_block *block, tn_entry entry, void *state);
void tn_each_entry(const tn_place *place, tn_visitor *visit, void *state);

/* The live bytes in the budget, workspace or place where an allocation failed, and the lines that
 * hold the most of them. */
typedef struct {
    size_t live;
    struct {
        uint16_t site; /* 0 after the last */
        size_t size;
    } largest[TN_HOLDERS];
} tn_holders;

tn_holders tn_find_holders(const tn_failure *failure);

/* Returns a place's cached bytes, without the reserves of open workspaces. */
size_t tn_place_cached(const tn_place *place);

/* Returns the pool that has a busy region at this address in the place's address space, or NULL. */
const tn_pool *tn_pool_at(const tn_place *place, uintptr_t address);

/* Returns the first broken invariant of a place, or NULL. In guard mode, it also aborts if a canary
 * or a freed block was written. */
TN_MUST_CHECK const char *tn_check(const tn_place *place);

/* Guard mode calls this on each allocation, and it aborts on a broken invariant. Checks get rarer
 * as blocks get more numerous, so the average cost of a call stays constant. */
void tn_check_periodically(const tn_place *place);

#endif
