/* A workspace's pool has one region, which is extended in place when nothing fits. A repeated cycle
 * then puts the same blocks at the same addresses, so after the first cycle the workspace never
 * calls the source again.
 *
 * Callers hold the allocator's lock. All but the first function unlock: see pool.h. */
#ifndef TN_WORKSPACE_H
#define TN_WORKSPACE_H

#include "allocator/pool.h"

/* Returns false if the workspace must not serve `size` more bytes, even if they would fit. Guard
 * mode compares the live bytes with the workspace's size, so that canaries and quarantine do not
 * fail a program that would otherwise fit. */
static inline bool tn_workspace_admits(const tn_pool *pool, size_t size)
{
    const tn_workspace *own = &pool->workspace;
    return !pool->place->gap || !own->sized || own->overflow == TN_GROW ||
           pool->live + size <= own->size;
}

/* Like tn_pool_grow, but returns TN_NO_FIT if the workspace may not grow. */
TN_MUST_CHECK int tn_workspace_grow(tn_pool *pool, size_t size);

/* Reserves `size` bytes for a new workspace. Returns 0 or an error code. */
TN_MUST_CHECK int tn_workspace_set_size(tn_pool *pool, size_t size);

/* Fixes the size of a workspace that was given none, from what it has needed so far. Does nothing
 * if it has not been used yet. */
void tn_workspace_learn(tn_pool *pool);

#endif
