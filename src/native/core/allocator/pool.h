/* A pool is the memory that has come from one source, and the heaps that divide it. Each place has
 * a default pool, and each workspace and each spill folder has a pool of its own.
 *
 * Callers hold the allocator's lock. A function whose comment says "Unlocks" releases the lock
 * while it calls the source, which may block, and takes it again before it returns. After such a
 * call, only a pool that the caller owns or holds is sure to exist. */
#ifndef TN_POOL_H
#define TN_POOL_H

#include "allocator/cache_policy.h"
#include "allocator/ledger.h"
#include "heap/index.h"
#include "heap/slab.h"

typedef struct tn_pool tn_pool;

typedef struct tn_place {
    tn_account *root;
    tn_pool *pool;   /* the default; "file" has none */
    tn_index *index; /* the host and the files share one, since NumPy frees both */
    size_t gap;      /* from a block's start to its data; zero except in guard mode */
    bool guarded;    /* the core writes canaries, which it can do only on the host */
} tn_place;

/* Freed blocks that cannot be reused yet, oldest first, linked by `block->next`. */
typedef struct {
    tn_block *first, *last;
    size_t count, size;
} tn_queue;

typedef enum { TN_GROW, TN_USE_POOL, TN_FAIL } tn_overflow;

typedef struct {
    tn_overflow overflow;
    bool sized;
    bool growing; /* a thread is growing it, with the lock released */
    size_t size;
} tn_workspace;

/* A region can be released only when all of it is free, so a small block must never sit in a large
 * region. Small blocks share regions of one huge page, or of several in a file. A large block gets
 * a region of at most twice its own size. A workspace keeps its memory anyway, so it uses only the
 * large heap. */
enum { TN_LARGE, TN_SMALL, TN_SLABS, TN_HEAPS };

struct tn_pool {
    tn_source *source; /* NULL once it is closed and empty */
    tn_place *place;
    uint64_t id;
    size_t live, peak, blocks; /* as in the ledger */
    tn_cache_history cache_history;
    size_t owners;
    size_t holds; /* threads that need the pool to survive while they unlock */
    bool closed;  /* it serves no more requests, and releases what is freed */
    bool is_workspace, has_slabs;
    bool grew;               /* it has used uncached memory since the allocator last checked */
    atomic_uint pool_stream; /* Buffer.pool_stream (see _core.pyi) plus one, or 0 */
    tn_workspace workspace;
    tn_queue quarantine; /* freed blocks that guard mode keeps out of use */
    tn_pool *prev, *next;
    tn_slabs slabs;
    tn_heap heaps[TN_HEAPS];
};

/* Where one allocation is. */
typedef struct {
    tn_block *block; /* its own block, or its slab's */
    tn_entry *entry;
    uintptr_t address;
} tn_allocation;

/* Every pool that exists. */
extern tn_pool *tn_pools;

/* Returns a pool with one owner, or NULL without memory. */
TN_MUST_CHECK tn_pool *tn_pool_create(tn_place *place, tn_source *source);

/* All three unlock. Closing twice is harmless. The creator of a pool must close it before releasing
 * it. */
void tn_pool_close(tn_pool *pool);
void tn_pool_release(tn_pool *pool);
void tn_trim_place(const tn_place *place);

/* Returns the size of the block that a request for `size` bytes needs. */
static inline size_t tn_pool_padded(const tn_pool *pool, size_t size)
{
    return tn_round_up(size ? size : 1, pool->source->alignment) + 2 * pool->place->gap;
}

/* Returns the free bytes that still cost the system memory. In an open workspace, they are its
 * reserve. */
static inline size_t tn_pool_cached(const tn_pool *pool)
{
    return pool->heaps[TN_LARGE].cached + pool->heaps[TN_SMALL].cached +
           pool->heaps[TN_SLABS].cached + pool->slabs.cached + pool->quarantine.size;
}

/* Allocates `size` bytes without calling the source. Sets `dirty` to the number of bytes at the
 * start that may not be zero. `to_grow` is as in tn_pool_grow. The caller must fill in the entry.
 * Returns 0, TN_NO_FIT or TN_NO_METADATA. */
TN_MUST_CHECK int tn_pool_alloc(tn_pool *pool, size_t size, bool to_grow, tn_allocation *allocation,
                                size_t *dirty);

/* Frees an allocation that has been credited on the ledger. Unlocks. */
void tn_pool_free(const tn_allocation *allocation);

/* Empties the cache if it is excessive: see cache_policy.h. Unlocks. */
void tn_pool_fit_cache(tn_pool *pool, size_t headroom);

/* Adds a region in which `size` bytes fit. With `to_grow`, the region has spare bytes for an array
 * that is growing. Returns 0 or an error code. Unlocks. */
TN_MUST_CHECK int tn_pool_grow(tn_pool *pool, size_t size, bool to_grow);

/* Grows a large block of the host's default pool to `size` bytes by having the kernel move its
 * region, as glibc's realloc does. Returns false if the block shares its region, if the cache
 * has room for it, or if mremap fails. */
TN_MUST_CHECK bool tn_pool_remap(tn_block *block, size_t size);

/* Adds a region to one of the heaps. Returns 0 or an error code. The caller holds the pool. */
TN_MUST_CHECK int tn_pool_add_region(tn_pool *pool, int heap, size_t size);

/* Ends a hold, which began with `pool->holds++`. Unlocks. */
void tn_pool_drop_hold(tn_pool *pool);

/* Frees the blocks that guard mode has in quarantine. */
void tn_pool_flush_quarantine(tn_pool *pool);

/* Returns the pool's region that contains an address, or NULL. */
tn_region *tn_pool_region_at(const tn_pool *pool, uintptr_t address);

/* Runs in a forked child, where the threads that held a pool no longer exist. */
void tn_pools_in_child(void);

#endif
