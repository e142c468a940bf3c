/* A slab is one block, divided into equal slots for small allocations. Each size has its own slabs,
 * so whole pages can be returned when one size is freed and another is not. A slot also needs only
 * a sixth of a block's metadata. Like the heap, a slab takes no lock and keeps its metadata outside
 * the memory that it manages. */
#ifndef TN_SLAB_H
#define TN_SLAB_H

#include "common/list.h"
#include "common/source.h"
#include "heap/heap.h"

/* Slabs start at a multiple of their size, so a slot's address leads to its slab. */
#define TN_SLAB_SIZE ((size_t)64 << 10)
#define TN_SLOT_STEP ((size_t)64)
#define TN_LARGEST_SLOT ((size_t)8 << 10)

typedef struct tn_slab tn_slab;

struct tn_slab {
    tn_block *block;
    tn_slab *prev, *next; /* among those of its width that have a free slot */
    uint32_t width;
    uint32_t inverse; /* 2^32 / width, rounded up, which avoids a slow division */
    uint16_t slots, allocated;
    uint16_t reached;    /* slots from here on have never been used, and have no entry yet */
    uint16_t first_free; /* the free list: each entry's `size` is the next slot, up to `reached` */
    uint16_t cached;     /* slots freed since the last purge; they come first in that list */
    tn_entry entries[];
};

/* All zeros is an empty set. */
typedef struct {
    size_t cached; /* bytes */
    tn_slab *open[TN_LARGEST_SLOT / TN_SLOT_STEP];
} tn_slabs;

/* Returns the list of slabs that have a free slot for `size` bytes. */
static inline tn_slab **tn_slabs_for(tn_slabs *set, size_t size)
{
    return &set->open[size ? (size - 1) / TN_SLOT_STEP : 0];
}

/* Divides a block into slots for `size` bytes. Returns false without memory for the metadata. */
TN_MUST_CHECK bool tn_slab_open(tn_slabs *set, tn_block *block, size_t size);

/* Destroys an empty slab, and returns its block. */
TN_MUST_CHECK tn_block *tn_slab_close(tn_slabs *set, tn_slab *slab);

/* Returns the pages that hold only free slots to the system. Their contents become undefined. */
void tn_slab_purge(tn_slabs *set, tn_slab *slab, tn_source *source);

/* Returns the first broken invariant, or NULL. */
TN_MUST_CHECK const char *tn_slab_check(const tn_slab *slab);

/* Allocates a slot. The caller must set the entry's account. */
static inline tn_entry *tn_slab_alloc(tn_slabs *set, tn_slab *slab, uintptr_t *address)
{
    size_t slot = slab->first_free;
    slab->first_free = slot == slab->reached ? ++slab->reached : (uint16_t)slab->entries[slot].size;
    if (slab->cached) {
        slab->cached--;
        set->cached -= slab->width;
    }
    if (++slab->allocated == slab->slots) {
        LIST_REMOVE(tn_slabs_for(set, slab->width), slab);
    }
    *address = slab->block->address + slot * slab->width;
    return &slab->entries[slot];
}

/* Returns NULL unless an allocated slot starts at `address`. */
static inline tn_entry *tn_slab_find(tn_slab *slab, uintptr_t address)
{
    size_t offset = address % TN_SLAB_SIZE, slot = offset * slab->inverse >> 32;
    bool found = slot * slab->width == offset && slot < slab->reached;
    return found && slab->entries[slot].account ? &slab->entries[slot] : NULL;
}

/* Frees a slot. Returns true if the slab should now be closed. The last slab of each width stays
 * open, for the next iteration of a loop. */
static inline bool tn_slab_free(tn_slabs *set, tn_slab *slab, tn_entry *entry)
{
    *entry = (tn_entry){.size = slab->first_free};
    slab->first_free = (uint16_t)(entry - slab->entries);
    slab->cached++;
    set->cached += slab->width;
    if (slab->allocated-- == slab->slots) {
        LIST_PUSH(tn_slabs_for(set, slab->width), slab);
    }
    return !slab->allocated && (slab->prev || slab->next);
}

#endif
