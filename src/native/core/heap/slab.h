/* A slab is one block, cut into equal slots for small allocations. Keeping each size to itself
 * lets whole pages go back when one size is freed and another is not, and a slot's metadata is a
 * sixth of a block's. Like the heap, it takes no lock and keeps its metadata outside. */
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
    uint32_t inverse; /* 2^32 / width, rounded up: a division would cost more than all the rest */
    uint16_t slots, taken;
    uint16_t reached;    /* slots from here on have never been taken, and have no entry yet */
    uint16_t first_free; /* a free slot's entry has the next one as its size; the last, `reached` */
    uint16_t cached;     /* slots freed since the last purge; they lead that list */
    tn_entry entries[];
};

/* All zeros is an empty set. */
typedef struct {
    size_t cached; /* bytes */
    tn_slab *open[TN_LARGEST_SLOT / TN_SLOT_STEP];
} tn_slabs;

/* The slabs that have room for `size` bytes. */
static inline tn_slab **tn_slabs_for(tn_slabs *set, size_t size)
{
    return &set->open[size ? (size - 1) / TN_SLOT_STEP : 0];
}

/* Cuts a block into slots for `size` bytes. False if there is no memory for the metadata. */
TN_MUST_CHECK bool tn_slab_open(tn_slabs *set, tn_block *block, size_t size);

/* Ends an empty slab, and returns its block. */
TN_MUST_CHECK tn_block *tn_slab_close(tn_slabs *set, tn_slab *slab);

/* Abandons the pages that hold only free slots, which then read as anything. */
void tn_slab_purge(tn_slabs *set, tn_slab *slab, tn_source *source);

/* Returns the first broken invariant, or NULL. */
TN_MUST_CHECK const char *tn_slab_check(const tn_slab *slab);

/* The caller must give the entry an account. */
static inline tn_entry *tn_slab_take(tn_slabs *set, tn_slab *slab, uintptr_t *address)
{
    size_t slot = slab->first_free;
    slab->first_free = slot == slab->reached ? ++slab->reached : (uint16_t)slab->entries[slot].size;
    if (slab->cached) {
        slab->cached--;
        set->cached -= slab->width;
    }
    if (++slab->taken == slab->slots) {
        LIST_REMOVE(tn_slabs_for(set, slab->width), slab);
    }
    *address = slab->block->address + slot * slab->width;
    return &slab->entries[slot];
}

/* NULL unless a slot that is taken starts at `address`. */
static inline tn_entry *tn_slab_find(tn_slab *slab, uintptr_t address)
{
    size_t offset = address % TN_SLAB_SIZE, slot = offset * slab->inverse >> 32;
    bool found = slot * slab->width == offset && slot < slab->reached;
    return found && slab->entries[slot].account ? &slab->entries[slot] : NULL;
}

/* True if the slab should now be closed. The last of a width stays, for a loop's next turn. */
static inline bool tn_slab_give(tn_slabs *set, tn_slab *slab, tn_entry *entry)
{
    *entry = (tn_entry){.size = slab->first_free};
    slab->first_free = (uint16_t)(entry - slab->entries);
    slab->cached++;
    set->cached += slab->width;
    if (slab->taken-- == slab->slots) {
        LIST_PUSH(tn_slabs_for(set, slab->width), slab);
    }
    return !slab->taken && (slab->prev || slab->next);
}

#endif
