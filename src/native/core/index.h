/* Finds a taken block by its address, which is all that NumPy's free and realloc are sure of.
 * A hash table chained through `block->next`, so adding a block cannot fail. Takes no lock. */
#ifndef TN_INDEX_H
#define TN_INDEX_H

#include "heap.h"

typedef struct {
    tn_block **slots;
    unsigned bits; /* there are 2^bits slots */
    size_t count;
} tn_index;

TN_MUST_CHECK bool tn_index_init(tn_index *index);
void tn_index_add(tn_index *index, tn_block *block);

/* Both abort on an unknown address: going on after a double free would corrupt live arrays. */
tn_block *tn_index_find(tn_index *index, uintptr_t address);
tn_block *tn_index_remove(tn_index *index, uintptr_t address);

#endif
