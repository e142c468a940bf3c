#include "index.h"

#include <stdio.h>
#include <stdlib.h>

#define MIN_BITS 10

static tn_block **slot_of(const tn_index *index, uintptr_t address)
{
    /* Fibonacci hashing: the product's top bits depend on every bit of the address. */
    return &index->slots[(address * UINT64_C(0x9E3779B97F4A7C15)) >> (64 - index->bits)];
}

static void push(tn_index *index, tn_block *block)
{
    tn_block **slot = slot_of(index, block->address);
    block->next = *slot;
    *slot = block;
}

/* Without memory for a new table, the old one goes on serving. */
static void resize(tn_index *index, unsigned bits)
{
    tn_index resized = {calloc((size_t)1 << bits, sizeof *resized.slots), bits, index->count};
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

static tn_block **link_to(const tn_index *index, uintptr_t address)
{
    for (tn_block **link = slot_of(index, address); *link; link = &(*link)->next) {
        if ((*link)->address == address) {
            return link;
        }
    }
    fprintf(stderr, "tenure: %p was freed twice, or was never allocated here\n", (void *)address);
    abort();
}

bool tn_index_init(tn_index *index)
{
    *index = (tn_index){calloc((size_t)1 << MIN_BITS, sizeof *index->slots), MIN_BITS, 0};
    return index->slots != NULL;
}

void tn_index_add(tn_index *index, tn_block *block)
{
    push(index, block);
    if (++index->count >> index->bits) {
        resize(index, index->bits + 1);
    }
}

tn_block *tn_index_find(tn_index *index, uintptr_t address)
{
    return *link_to(index, address);
}

tn_block *tn_index_remove(tn_index *index, uintptr_t address)
{
    tn_block **link = link_to(index, address);
    tn_block *block = *link;
    *link = block->next;
    if (--index->count < (size_t)1 << (index->bits - 3) && index->bits > MIN_BITS) {
        resize(index, index->bits - 1);
    }
    return block;
}
