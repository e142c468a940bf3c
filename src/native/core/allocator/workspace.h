/* How a workspace's pool gets its memory: as one region, made longer in place when nothing fits.
 * The same cycle then puts the same blocks at the same addresses, so a workspace that has served
 * it once never needs the source for it again.
 *
 * Callers hold the allocator's lock, and all but the first function unlock: see pool.h. */
#ifndef TN_WORKSPACE_H
#define TN_WORKSPACE_H

#include "allocator/pool.h"

/* False if the workspace must not serve `size` more bytes, though it may have the room. Guard mode
 * goes by what is live, so that its canaries and delays do not fail a program that would fit. */
static inline bool tn_workspace_admits(const tn_pool *pool, size_t size)
{
    const tn_workspace *own = &pool->workspace;
    return !pool->place->gap || !own->sized || own->overflow == TN_GROW ||
           pool->live + size <= own->size;
}

/* As tn_pool_supply, or TN_NO_ROOM if the workspace may not grow. */
TN_MUST_CHECK int tn_workspace_supply(tn_pool *pool, size_t size);

/* Reserves `size` bytes for a new workspace. Returns 0 or an error code. */
TN_MUST_CHECK int tn_workspace_set_size(tn_pool *pool, size_t size);

/* Ends the learning of one that was given no size, unless it has served nothing yet. */
void tn_workspace_learn(tn_pool *pool);

#endif
