/* Holds this process to the limit of `tenure run --memory`.
 *
 * The limit wraps the host's source, so it sees regions and not blocks: malloc's, NumPy's, a
 * workspace's and those that the cache keeps. Reusing a region costs it nothing. A new one must fit
 * in the room that the whole tree shares (see table.h). Otherwise the source answers TN_OVER_LIMIT,
 * and the allocator turns to the spill pool that this module gives the host's root account. */
#ifndef TN_LIMIT_H
#define TN_LIMIT_H

#include "allocator/allocator.h"

/* Does nothing unless TENURE_LIMIT names a table. Call it once, without the lock, when the host's
 * places exist and are still unused. */
void tn_join_limit(void);

/* malloc cannot say why it failed. If the disk was the cause, this has the supervisor say so. */
void tn_explain_failure(const tn_failure *failure);

#endif
