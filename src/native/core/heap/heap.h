/* A heap divides regions into blocks. It is a plain data structure: it takes no lock, calls no
 * source, and never touches the memory that it manages, which may be on a device. */
#ifndef TN_HEAP_H
#define TN_HEAP_H

#include "heap/entry.h"
#include "os/platform.h"

/* Free blocks are binned by size: sixteen bins for each power of two. */
#define TN_BIN_BITS 4
#define TN_BINS (48 << TN_BIN_BITS)

typedef enum {
    TN_CACHED, /* free, and still costs the system memory */
    TN_CLEAN,  /* free, reads as zeros, and costs only address space */
    TN_TAIL,   /* cached, at the end of the growing region. It is used last, so that a block's
                * position does not depend on that region's length */
    TN_ALLOCATED,
} tn_state;

typedef struct tn_block tn_block;
typedef struct tn_region tn_region;

struct tn_block {
    uintptr_t address;
    size_t size;
    tn_region *region;
    tn_block *below, *above; /* neighbours in the region */
    tn_block *prev, *next;   /* in its bin while free; the caller's to use while allocated */
    tn_state state;

    /* These belong to the caller that allocated the block. */
    tn_entry entry;
    struct tn_pool *pool;
    struct tn_slab *slab; /* NULL unless the block is divided into slots */
};

struct tn_region {
    struct tn_heap *heap;
    size_t size;
    size_t allocated;       /* blocks; a region with none is idle */
    uintptr_t untouched;    /* nothing from here on has ever been allocated */
    bool retired;           /* its free blocks are in no bin, and are never reused */
    tn_region *prev, *next; /* among the busy or the idle regions */
    tn_block *last;
    tn_block first; /* a merge keeps the lower block, so this one always exists */
};

typedef struct {
    size_t count;
    uint64_t occupied[TN_BINS / 64];
    tn_block *heads[TN_BINS];
} tn_bins;

/* All zeros is an empty heap. */
typedef struct tn_heap {
    tn_region *busy, *idle;
    void *by_address;   /* a tree of all its regions */
    tn_region *growing; /* the only region that can have a tail, or NULL */
    size_t spare_count;
    tn_block *spares;      /* unused metadata, linked by `next`, to avoid mallocs */
    size_t size;           /* of all regions */
    size_t cached;         /* bytes in TN_CACHED and TN_TAIL blocks */
    tn_bins free[TN_TAIL]; /* by state */
} tn_heap;

/* Allocates `size` bytes from a region that is no larger than `largest_region`, and prefers cached
 * memory. Sets `dirty` to the number of bytes at the start that may not be zero. Returns NULL if
 * nothing fits. All sizes in one heap must be multiples of one alignment, which is 64 or more. */
TN_MUST_CHECK tn_block *tn_heap_alloc(tn_heap *heap, size_t size, size_t largest_region,
                                      size_t *dirty);

/* Whether tn_heap_alloc would find cached memory. */
bool tn_heap_fits_cached(const tn_heap *heap, size_t size, size_t largest_region);

/* These resize an allocated block in place. It may end up larger than asked. The first returns
 * false if the block cannot grow. */
TN_MUST_CHECK bool tn_heap_grow_block(tn_block *block, size_t size);
void tn_heap_shrink_block(tn_block *block, size_t size);

/* Frees a block, as TN_CACHED or TN_CLEAN. The pointer is then invalid, since blocks merge. */
void tn_heap_free(tn_block *block, tn_state state);

/* Adds a free region. With TN_TAIL, it becomes the growing region. Returns false if there is no
 * memory for the metadata. */
TN_MUST_CHECK bool tn_heap_add(tn_heap *heap, uintptr_t base, size_t size, tn_state state);

/* Returns the free bytes at the end of the growing region. */
size_t tn_heap_tail(const tn_heap *heap);

/* Extends the growing region. It takes ownership of `spare`, which comes from malloc, and may use
 * it to describe the new part. */
void tn_heap_extend(tn_heap *heap, size_t more, tn_block *spare);

/* Permanently allocates `width` bytes at `offset` in the growing region, if they are inside its
 * tail. */
void tn_heap_fence(tn_heap *heap, size_t offset, size_t width);

/* Removes the region that became idle last, for the caller to release. Returns false if no region
 * is idle. */
TN_MUST_CHECK bool tn_heap_drop_idle(tn_heap *heap, uintptr_t *base, size_t *size);

/* Allocates one of the largest cached blocks together with all the free space around it, for the
 * caller to purge and then free. Returns NULL if nothing is cached. */
TN_MUST_CHECK tn_block *tn_heap_alloc_cached_run(tn_heap *heap);

/* Counts all the clean blocks as cached, so that they are purged again. */
void tn_heap_recache_clean(tn_heap *heap);

/* Removes one region, even if it has allocated blocks. Returns false once the heap is empty. */
TN_MUST_CHECK bool tn_heap_drop_any(tn_heap *heap, uintptr_t *base, size_t *size);

/* Changes the address and size of a region in which only the first block is allocated. That block
 * then fills the region. */
void tn_heap_relocate(tn_region *region, uintptr_t base, size_t size);

/* Stops allocating from a region. It becomes idle when its last block is freed. */
void tn_heap_retire(tn_region *region);

/* Returns the region that contains an address, or NULL. */
tn_region *tn_heap_region_at(const tn_heap *heap, uintptr_t address);

/* Returns the first broken invariant, or NULL. */
TN_MUST_CHECK const char *tn_heap_check(const tn_heap *heap);

#endif
