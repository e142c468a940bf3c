/* A pool is the memory that one source has given, and the heaps that cut it up. Each place has a
 * default pool, and each workspace and spill folder is another.
 *
 * Callers hold the allocator's lock. A function that "unlocks" lets go of it around calls to the
 * source, which may block; after that, only a pool that the caller owns is sure to exist. */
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
    tn_index *index; /* shared by places that the host can write, whose arrays NumPy mixes */
    size_t gap;      /* between a block's start and its data: zero but in guard mode */
    bool guarded;    /* the core writes the canaries, which it can only on the host */
} tn_place;

/* Freed blocks that cannot be reused yet, oldest first, through `block->next`. */
typedef struct {
    tn_block *first, *last;
    size_t count, size;
} tn_queue;

typedef enum { TN_GROW, TN_USE_POOL, TN_FAIL } tn_overflow;

typedef struct {
    tn_overflow overflow;
    bool sized;
    bool growing; /* a thread is at the source */
    size_t size;
} tn_workspace;

/* A region goes back only when all of it is free, so a small block must never sit in a large one.
 * Small blocks share regions of one huge page; a large block gets one at most twice its own
 * size. A workspace keeps its memory anyway, and has only a large heap. */
enum { TN_LARGE, TN_SMALL, TN_SLABS, TN_HEAPS };

struct tn_pool {
    tn_source *source; /* NULL once it is closed and empty */
    tn_place *place;
    uint64_t id;
    size_t live, peak, blocks; /* as in the ledger */
    tn_cache_history cache_history;
    size_t owners;
    size_t visitors; /* threads that are at the source, and need the pool to stay as it is */
    bool closed;     /* it serves nothing more, and gives back what is freed */
    bool is_workspace, has_slabs;
    bool grew; /* it has handed out memory that was not cached, since the allocator last looked */
    unsigned home; /* see Buffer.home in _core.pyi; one more than that, or 0. Under the GIL */
    tn_workspace workspace;
    tn_queue delayed; /* by guard mode */
    tn_pool *prev, *next;
    tn_slabs slabs;
    tn_heap heaps[TN_HEAPS];
};

/* Where one allocation is. */
typedef struct {
    tn_block *block; /* its own, or its slab's */
    tn_entry *entry;
    uintptr_t address;
} tn_spot;

/* Every pool that exists. */
extern TN_HIDDEN tn_pool *tn_pools;

/* Returns a pool with one owner, or NULL without memory. */
TN_MUST_CHECK tn_pool *tn_pool_create(tn_place *place, tn_source *source);

/* All three unlock. Closing twice is harmless, and its creator must close it before releasing. */
void tn_pool_close(tn_pool *pool);
void tn_pool_release(tn_pool *pool);
void tn_trim_place(const tn_place *place);

/* The bytes of a heap that a request takes. */
static inline size_t tn_pool_padded(const tn_pool *pool, size_t size)
{
    return tn_round_up(size ? size : 1, pool->source->alignment) + 2 * pool->place->gap;
}

/* Free bytes that still cost the system memory. In an open workspace, they are its reserve. */
static inline size_t tn_pool_cached(const tn_pool *pool)
{
    return pool->heaps[TN_LARGE].cached + pool->heaps[TN_SMALL].cached +
           pool->heaps[TN_SLABS].cached + pool->slabs.cached + pool->delayed.size;
}

/* Takes room for `size` bytes without asking the source, and says how many of them, from the start,
 * may not be zero. The caller must fill in the entry. Returns 0 or one of the codes above. */
TN_MUST_CHECK int tn_pool_take(tn_pool *pool, size_t size, tn_spot *spot, size_t *dirty);

/* Frees a spot whose entry has left the ledger. Unlocks. */
void tn_pool_give(const tn_spot *spot);

/* Empties the cache, if it is well over the `room` that the budgets have left or would raise
 * the process's peak. Unlocks. */
void tn_pool_fit_cache(tn_pool *pool, size_t room);

/* Gets a region in which `size` bytes fit, with room to spare for an array that is growing. Returns
 * 0 or an error code. Unlocks. */
TN_MUST_CHECK int tn_pool_supply(tn_pool *pool, size_t size, bool to_grow);

/* Makes a large block of the host's default pool hold `size` bytes, by having the kernel move its
 * region, as glibc's realloc does. False if it shares the region, or the system refuses. */
TN_MUST_CHECK bool tn_pool_remap(tn_block *block, size_t size);

/* Adds a new region to one of the heaps. Returns as tn_pool_supply. The caller is a visitor. */
TN_MUST_CHECK int tn_pool_add_region(tn_pool *pool, int heap, size_t size);

/* Ends a visit, which began with `pool->visitors++`. Unlocks. */
void tn_pool_leave(tn_pool *pool);

/* Frees the blocks that guard mode is holding back. */
void tn_pool_end_delays(tn_pool *pool);

/* The pool's region that holds an address, or NULL. */
tn_region *tn_pool_region_at(const tn_pool *pool, uintptr_t address);

/* Run in a forked child, which has none of the threads that were at a source. */
void tn_pools_in_child(void);

#endif
