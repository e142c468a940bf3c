/* Finds a taken block by its address, which is all that NumPy's free and realloc are sure of.
 * A hash table chained through `block->next`, so adding a block cannot fail. Takes no lock. */
#ifndef TN_INDEX_H
#define TN_INDEX_H

#include "heap/heap.h"

typedef struct {
    tn_block **slots;
    unsigned bits; /* there are 2^bits slots */
    size_t count;
} tn_index;

TN_MUST_CHECK bool tn_index_init(tn_index *index);
void tn_index_add(tn_index *index, tn_block *block);
void tn_index_remove(tn_index *index, tn_block *block);

/* The block after `block` in no particular order, or the first after NULL. */
tn_block *tn_index_next(const tn_index *index, const tn_block *block);

static inline size_t tn_index_slot(const tn_index *index, uintptr_t address)
{
    /* Fibonacci hashing: the product's top bits depend on every bit of the address. */
    return (address * UINT64_C(0x9E3779B97F4A7C15)) >> (64 - index->bits);
}

/* NULL if no block starts there. */
static inline tn_block *tn_index_find(const tn_index *index, uintptr_t address)
{
    tn_block *block = index->slots[tn_index_slot(index, address)];
    while (block && block->address != address) {
        block = block->next;
    }
    return block;
}

#endif
