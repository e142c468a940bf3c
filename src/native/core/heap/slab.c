#include "heap/slab.h"

#include "common/faults.h"

#include <stdlib.h>

bool tn_slab_open(tn_slabs *set, tn_block *block, size_t size)
{
    uint32_t width = (uint32_t)tn_round_up(size ? size : 1, TN_SLOT_STEP);
    uint16_t slots = (uint16_t)(TN_SLAB_SIZE / width);
    tn_slab *slab = tn_malloc(sizeof *slab + slots * sizeof *slab->entries);
    if (!slab) {
        return false;
    }
    *slab = (tn_slab){
        .block = block, .width = width, .inverse = UINT32_MAX / width + 1, .slots = slots};
    block->slab = slab;
    LIST_PUSH(tn_slabs_for(set, width), slab);
    return true;
}

static void forget_cache(tn_slabs *set, tn_slab *slab)
{
    set->cached -= (size_t)slab->cached * slab->width;
    slab->cached = 0;
}

tn_block *tn_slab_close(tn_slabs *set, tn_slab *slab)
{
    tn_block *block = slab->block;
    forget_cache(set, slab);
    LIST_REMOVE(tn_slabs_for(set, slab->width), slab);
    free(slab);
    return block;
}

void tn_slab_purge(tn_slabs *set, tn_slab *slab, tn_source *source)
{
    size_t start = 0;
    for (size_t slot = 0; slot < slab->reached; slot++) {
        if (slab->entries[slot].account) {
            source->abandon(source, slab->block->address + start, slot * slab->width - start);
            start = (slot + 1) * slab->width;
        }
    }
    source->abandon(source, slab->block->address + start, TN_SLAB_SIZE - start);
    forget_cache(set, slab);
}

const char *tn_slab_check(const tn_slab *slab)
{
    size_t allocated = 0, listed = 0;
    for (size_t slot = 0; slot < slab->reached; slot++) {
        allocated += slab->entries[slot].account != NULL;
    }
    size_t slot = slab->first_free;
    for (; slot < slab->reached && !slab->entries[slot].account && listed <= slab->slots;
         listed++) {
        slot = slab->entries[slot].size;
    }
    bool whole = slot == slab->reached && allocated + listed == slab->reached;
    return whole && allocated == slab->allocated && slab->cached <= listed
               ? NULL
               : "a slab miscounts its slots";
}
