/* The heap cuts regions into blocks. It is a plain data structure: it takes no lock, calls no
 * source and never touches the memory that it manages, which may be a device's. */
#ifndef TN_HEAP_H
#define TN_HEAP_H

#include "source.h"

#include <stdbool.h>

/* No x86-64 process can map more, and sizes up to here round up without overflow. */
#define TN_MAX_SIZE ((size_t)1 << 47)

/* Free blocks are binned by size: sixteen bins for each power of two. */
#define TN_BIN_BITS 4
#define TN_BINS (48 << TN_BIN_BITS)

typedef enum {
    TN_CACHED, /* free, and still costs the system memory */
    TN_CLEAN,  /* free, reads as zeros, and costs only address space */
    TN_TAKEN,
} tn_state;

typedef struct tn_block tn_block;
typedef struct tn_region tn_region;

struct tn_block {
    uintptr_t address;
    size_t size;
    tn_state state;
    tn_region *region;
    tn_block *below, *above; /* neighbours in the region */
    tn_block *prev, *next;   /* in its bin while free; the taker's to use while taken */

    /* The taker's, too. */
    struct tn_account *account;
    size_t requested;
};

struct tn_region {
    size_t size;
    size_t taken;           /* blocks; a region with none is idle */
    tn_region *prev, *next; /* among the busy or the idle regions */
    tn_block first;         /* a merge keeps the lower block, so this one always exists */
};

typedef struct {
    uint64_t occupied[TN_BINS / 64];
    tn_block *heads[TN_BINS];
} tn_bins;

/* All zeros is an empty heap. */
typedef struct {
    tn_bins free[TN_TAKEN]; /* by state */
    tn_region *busy, *idle;
    size_t cached; /* bytes in TN_CACHED blocks */
} tn_heap;

/* Takes `size` bytes of a region no larger than `largest_region`, from the cache if it can, and
 * says which state they were in. NULL if nothing fits. Every size given to one heap must be a
 * multiple of one alignment, of 64 or more. */
TN_MUST_CHECK tn_block *tn_heap_take(tn_heap *heap, size_t size, size_t largest_region,
                                     tn_state *was);

/* Frees a taken block, which may then be merged away. */
void tn_heap_give(tn_heap *heap, tn_block *block, tn_state state);

/* Adds a region and takes its first `size` bytes. NULL if there is no memory for the metadata. */
TN_MUST_CHECK tn_block *tn_heap_grow(tn_heap *heap, uintptr_t base, size_t region_size,
                                     tn_state state, size_t size);

/* Forgets one idle region, for the caller to release. False if there is none. */
TN_MUST_CHECK bool tn_heap_drop_idle(tn_heap *heap, uintptr_t *base, size_t *size);

/* Takes one of the largest cached blocks with all the free space around it, for the caller to
 * purge and give back. NULL if nothing is cached. */
TN_MUST_CHECK tn_block *tn_heap_take_cached_run(tn_heap *heap);

/* Returns the first broken invariant, or NULL. Adds each taken block's to `requested`. */
TN_MUST_CHECK const char *tn_heap_check(const tn_heap *heap, size_t *requested);

#endif
