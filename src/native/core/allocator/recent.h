/* The fast path, for a loop that frees a small array and requests the same size again. The free of
 * a recent small allocation is deferred, and the next equal request reuses that allocation, ledger
 * entry included. Any code that reads or charges the ledger carries out the deferred frees first,
 * so the deferral cannot be observed.
 *
 * Callers hold the allocator's lock. */
#ifndef TN_RECENT_H
#define TN_RECENT_H

#include "allocator/ledger.h"

#define TN_RECENT_BITS 6

typedef struct {
    uintptr_t address;
    uint64_t requester; /* the id of the account that made the request */
    size_t size;
    const struct tn_place *place;
} tn_recent_slot;

/* All zeros is an empty table. */
typedef struct {
    uint64_t known, freed; /* a bit for each live slot, and for each deferred free */
    tn_recent_slot slots[1 << TN_RECENT_BITS];
} tn_recent;

static inline unsigned tn_recent_index(uintptr_t address)
{
    return (unsigned)(address * UINT64_C(0x9E3779B97F4A7C15) >> (64 - TN_RECENT_BITS));
}

/* Records a live allocation. It may replace another live one, but never a deferred free. */
static inline void tn_recent_add(tn_recent *table, uintptr_t address, const tn_account *requester,
                                 size_t size)
{
    unsigned index = tn_recent_index(address);
    if (!(table->freed >> index & 1)) {
        table->slots[index] = (tn_recent_slot){address, requester->id, size, requester->place};
        table->known |= (uint64_t)1 << index;
    }
}

/* Forgets a live allocation, or whichever one is in its slot. */
static inline void tn_recent_forget(tn_recent *table, uintptr_t address)
{
    table->known &= ~((uint64_t)1 << tn_recent_index(address));
}

/* Defers a free. Returns false if the caller must free the address now. That includes a double
 * free, so that the allocator catches it. */
static inline bool tn_recent_defer_free(tn_recent *table, const struct tn_place *place,
                                        uintptr_t address)
{
    unsigned index = tn_recent_index(address);
    const tn_recent_slot *slot = &table->slots[index];
    bool known = table->known >> index & 1 && slot->address == address && slot->place == place;
    table->known ^= (uint64_t)known << index;
    table->freed |= (uint64_t)known << index;
    return known;
}

/* Returns 0 if no deferred free has this account and size. */
static inline uintptr_t tn_recent_reuse(tn_recent *table, const tn_account *requester, size_t size)
{
    for (uint64_t left = table->freed; left; left &= left - 1) {
        const tn_recent_slot *slot = &table->slots[__builtin_ctzll(left)];
        if (slot->size == size && slot->requester == requester->id) {
            table->freed ^= left & -left;
            table->known |= left & -left;
            return slot->address;
        }
    }
    return 0;
}

/* Removes one deferred free, for the caller to carry out. There must be one. */
static inline tn_recent_slot tn_recent_pop(tn_recent *table)
{
    tn_recent_slot popped = table->slots[__builtin_ctzll(table->freed)];
    table->freed &= table->freed - 1;
    return popped;
}

#endif
