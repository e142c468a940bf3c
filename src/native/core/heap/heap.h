/* The heap cuts regions into blocks. It is a plain data structure: it takes no lock, calls no
 * source and never touches the memory that it manages, which may be a device's. */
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
    TN_TAIL,   /* cached, at the end of the region that can grow. It is used last, so that where
                * blocks go does not depend on how long that region is */
    TN_TAKEN,
} tn_state;

typedef struct tn_block tn_block;
typedef struct tn_region tn_region;

struct tn_block {
    uintptr_t address;
    size_t size;
    tn_region *region;
    tn_block *below, *above; /* neighbours in the region */
    tn_block *prev, *next;   /* in its bin while free; the taker's to use while taken */
    tn_state state;

    /* The taker's, too. */
    tn_entry entry;
    struct tn_pool *pool;
    struct tn_slab *slab; /* if it is cut up further */
};

struct tn_region {
    struct tn_heap *heap;
    size_t size;
    size_t taken;           /* blocks; a region with none is idle */
    uintptr_t untouched;    /* nothing from here on has ever been taken */
    bool retired;           /* its free blocks are in no bin, and are never taken again */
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
    tn_region *growing; /* the one that can have a tail, or NULL */
    size_t spare_count;
    tn_block *spares;      /* unused metadata, through `next`: saves a loop its mallocs */
    size_t size;           /* of all regions */
    size_t cached;         /* bytes in TN_CACHED and TN_TAIL blocks */
    tn_bins free[TN_TAIL]; /* by state */
} tn_heap;

/* Takes `size` bytes of a region no larger than `largest_region`, from the cache if it can, and
 * says how many of them, from the start, may have been written. NULL if nothing fits. Every size
 * given to one heap must be a multiple of one alignment, of 64 or more. */
TN_MUST_CHECK tn_block *tn_heap_take(tn_heap *heap, size_t size, size_t largest_region,
                                     size_t *dirty);

/* Resize a taken block where it is. It may stay larger than asked. False if it cannot grow. */
TN_MUST_CHECK bool tn_heap_lengthen(tn_block *block, size_t size);
void tn_heap_shorten(tn_block *block, size_t size);

/* Frees a taken block as cached or clean. It may then be merged away. */
void tn_heap_give(tn_block *block, tn_state state);

/* Adds a free region. As TN_TAIL, it becomes the one that can grow. False if there is no memory
 * for the metadata. */
TN_MUST_CHECK bool tn_heap_add(tn_heap *heap, uintptr_t base, size_t size, tn_state state);

/* The free bytes at the end of the region that can grow. */
size_t tn_heap_tail(const tn_heap *heap);

/* Makes the growing region longer. `spare`, from malloc, may describe the new part; it is taken. */
void tn_heap_extend(tn_heap *heap, size_t more, tn_block *spare);

/* Takes `width` bytes for good at an offset in the growing region, if they are inside its tail. */
void tn_heap_fence(tn_heap *heap, size_t offset, size_t width);

/* Forgets the region that became idle last, for the caller to release. False if there is none. */
TN_MUST_CHECK bool tn_heap_drop_idle(tn_heap *heap, uintptr_t *base, size_t *size);

/* Takes one of the largest cached blocks with all the free space around it, for the caller to
 * purge and give back. NULL if nothing is cached. */
TN_MUST_CHECK tn_block *tn_heap_take_cached_run(tn_heap *heap);

/* Forgets one region, with any blocks that are still taken. False once the heap is gone. */
TN_MUST_CHECK bool tn_heap_dismantle(tn_heap *heap, uintptr_t *base, size_t *size);

/* Gives a new address and size to a region in which only the first block is taken. That block then
 * fills it. */
void tn_heap_relocate(tn_region *region, uintptr_t base, size_t size);

/* Takes nothing more from a region. It becomes idle when its last block is freed. */
void tn_heap_retire(tn_region *region);

/* The region that holds an address, or NULL. */
tn_region *tn_heap_region_at(const tn_heap *heap, uintptr_t address);

/* Returns the first broken invariant, or NULL. */
TN_MUST_CHECK const char *tn_heap_check(const tn_heap *heap);

#endif
