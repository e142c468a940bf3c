/* A loop frees a small array and asks for the same size again. So the free of a recent small
 * allocation is only noted, and a request like it takes it over as it stands, in the ledger too.
 * Whatever reads the ledger or adds to it carries out those frees first, so no one can tell.
 *
 * Callers hold the allocator's lock. */
#ifndef TN_RECENT_H
#define TN_RECENT_H

#include "allocator/ledger.h"

#define TN_RECENT_BITS 6

typedef struct {
    uintptr_t address;
    uint64_t asker; /* the id of the account that was asked */
    size_t size;
    const struct tn_place *place;
} tn_recent_slot;

/* All zeros is an empty table. */
typedef struct {
    uint64_t known, freed; /* a bit for each slot that is live, or waits to be freed */
    tn_recent_slot slots[1 << TN_RECENT_BITS];
} tn_recent;

static inline unsigned tn_recent_index(uintptr_t address)
{
    return (unsigned)(address * UINT64_C(0x9E3779B97F4A7C15) >> (64 - TN_RECENT_BITS));
}

/* May push out another that is live. One that waits to be freed stays. */
static inline void tn_recent_add(tn_recent *table, uintptr_t address, const tn_account *asker,
                                 size_t size)
{
    unsigned index = tn_recent_index(address);
    if (!(table->freed >> index & 1)) {
        table->slots[index] = (tn_recent_slot){address, asker->id, size, asker->place};
        table->known |= (uint64_t)1 << index;
    }
}

/* Forgets a live allocation, or whichever has its slot. */
static inline void tn_recent_forget(tn_recent *table, uintptr_t address)
{
    table->known &= ~((uint64_t)1 << tn_recent_index(address));
}

/* False if the caller must free it now. A second free is passed on too, to be caught. */
static inline bool tn_recent_give(tn_recent *table, const struct tn_place *place, uintptr_t address)
{
    unsigned index = tn_recent_index(address);
    const tn_recent_slot *slot = &table->slots[index];
    bool known = table->known >> index & 1 && slot->address == address && slot->place == place;
    table->known ^= (uint64_t)known << index;
    table->freed |= (uint64_t)known << index;
    return known;
}

/* 0 if nothing like the request was freed. */
static inline uintptr_t tn_recent_take(tn_recent *table, const tn_account *asker, size_t size)
{
    for (uint64_t left = table->freed; left; left &= left - 1) {
        const tn_recent_slot *slot = &table->slots[__builtin_ctzll(left)];
        if (slot->size == size && slot->asker == asker->id) {
            table->freed ^= left & -left;
            table->known |= left & -left;
            return slot->address;
        }
    }
    return 0;
}

/* Takes out one that waits, for the caller to free. There must be one. */
static inline tn_recent_slot tn_recent_pop(tn_recent *table)
{
    tn_recent_slot popped = table->slots[__builtin_ctzll(table->freed)];
    table->freed &= table->freed - 1;
    return popped;
}

#endif
