#include "heap/index.h"

#include "common/faults.h"

#include <stdlib.h>

#define MIN_BITS 10

static void push(tn_index *index, tn_block *block)
{
    tn_block **slot = &index->slots[tn_index_slot(index, block->address)];
    block->next = *slot;
    *slot = block;
}

/* If there is no memory for a new table, the old one stays in use. */
static void resize(tn_index *index, unsigned bits)
{
    tn_index resized = {tn_calloc((size_t)1 << bits, sizeof *resized.slots), bits, index->count};
    if (!resized.slots) {
        return;
    }
    for (size_t slot = 0; slot < (size_t)1 << index->bits; slot++) {
        for (tn_block *block = index->slots[slot], *next; block; block = next) {
            next = block->next;
            push(&resized, block);
        }
    }
    free(index->slots);
    *index = resized;
}

bool tn_index_init(tn_index *index)
{
    *index = (tn_index){tn_calloc((size_t)1 << MIN_BITS, sizeof *index->slots), MIN_BITS, 0};
    return index->slots != NULL;
}

void tn_index_add(tn_index *index, tn_block *block)
{
    push(index, block);
    if (++index->count >> index->bits) {
        resize(index, index->bits + 1);
    }
}

void tn_index_remove(tn_index *index, tn_block *block)
{
    tn_block **link = &index->slots[tn_index_slot(index, block->address)];
    while (*link != block) {
        link = &(*link)->next;
    }
    *link = block->next;
    if (--index->count < (size_t)1 << (index->bits - 3) && index->bits > MIN_BITS) {
        resize(index, index->bits - 1);
    }
}

tn_block *tn_index_next(const tn_index *index, const tn_block *block)
{
    if (block && block->next) {
        return block->next;
    }
    size_t slot = block ? tn_index_slot(index, block->address) + 1 : 0;
    for (; slot < (size_t)1 << index->bits; slot++) {
        if (index->slots[slot]) {
            return index->slots[slot];
        }
    }
    return NULL;
}
