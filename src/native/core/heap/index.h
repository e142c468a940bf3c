/* Finds an allocated block by its address, which is the only reliable argument that NumPy passes to
 * free and realloc. It is a hash table chained through `block->next`, so adding a block cannot
 * fail. It takes no lock. */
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

/* Iterates in no particular order: returns the block after `block`, or for NULL the first one. */
tn_block *tn_index_next(const tn_index *index, const tn_block *block);

static inline size_t tn_index_slot(const tn_index *index, uintptr_t address)
{
    /* Fibonacci hashing: the product's top bits depend on every bit of the address. */
    return (address * UINT64_C(0x9E3779B97F4A7C15)) >> (64 - index->bits);
}

/* Returns NULL if no block starts at that address. */
static inline tn_block *tn_index_find(const tn_index *index, uintptr_t address)
{
    tn_block *block = index->slots[tn_index_slot(index, address)];
    while (block && block->address != address) {
        block = block->next;
    }
    return block;
}

#endif
