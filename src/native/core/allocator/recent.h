/* The fast path, for a loop that frees an array and requests the same size again. The free is
 * deferred, and the next equal request reuses the allocation, ledger entry included. Neither step
 * takes the allocator's lock, or writes to memory that another thread uses.
 *
 * A deferred free stays charged, so the ledger can only overstate what is live. The allocator
 * carries out the deferred frees before it raises a peak, refuses a request, grows a pool or gives
 * out a figure. So budgets, peaks and statistics are exact.
 *
 * Deferred frees wait in bins. All threads share the first bin until two of them meet there, which
 * the GIL makes rare. They then spread out over the others. No thread owns a bin, so there is
 * nothing to do when a thread starts or ends. */
#ifndef TN_RECENT_H
#define TN_RECENT_H

#include "allocator/pool.h"
#include "os/lock.h"

#define TN_RECENT_BITS 11
#define TN_RECENT_BINS 64
#define TN_RECENT_CAPACITY 256

/* A bin holds at most this share of the bytes that the host's pool may cache. */
#define TN_RECENT_SHARE 8

#define TN_LOAD(field) atomic_load_explicit(&(field), memory_order_acquire)
#define TN_STORE(field, value) atomic_store_explicit(&(field), value, memory_order_release)

/* An allocation whose free may be deferred. It is written under the allocator's lock, and read
 * without it, as in a seqlock: `address` is 0 while the other fields change. */
typedef struct {
    _Alignas(TN_CACHE_LINE) atomic_uintptr_t address;
    _Atomic uint64_t requester; /* the id of the account that made the request */
    _Atomic uint64_t generation;
    _Atomic(tn_entry *) entry;
    atomic_uintptr_t freed; /* the address while its free is deferred, to catch a second free */
    tn_block *block;        /* read only under the allocator's lock */
} tn_recent_record;

typedef struct {
    uint64_t requester;
    size_t size;
    uintptr_t address;
    tn_entry *entry;
    tn_recent_record *record; /* it may describe another allocation by now */
} tn_deferred_free;

/* A closed bin is empty, and can be opened only under the allocator's lock. */
typedef struct {
    _Alignas(TN_CACHE_LINE) tn_spin_lock lock;
    atomic_bool open;
    atomic_size_t count, bytes;
    _Atomic uint64_t sizes; /* the tn_recent_size_bit of each free since the bin was last empty */
    tn_deferred_free frees[TN_RECENT_CAPACITY];
} tn_recent_bin;

extern struct tn_recent {
    _Atomic uint64_t generation; /* older records are void */
    atomic_bool spread;
    tn_recent_record records[1 << TN_RECENT_BITS];
    tn_recent_bin bins[TN_RECENT_BINS];
} tn_recent;

/* The caller of these holds the allocator's lock. */

/* Allows the free of a live allocation to be deferred, or forbids it again. tn_recent_forget
 * returns the allocation if it was recorded, and otherwise one with no block. */
void tn_recent_add(const tn_allocation *allocation, const tn_account *requester);
tn_allocation tn_recent_forget(uintptr_t address);
void tn_recent_forget_all(void);

/* Whether to carry out the deferred frees before freeing an address: this thread's bin is full, or
 * the address is being freed twice. */
bool tn_recent_must_flush(uintptr_t address);

/* Removes one deferred free, for the caller to carry out. If there is none, it returns 0, and the
 * ledger was exact at some moment of this call. A later free counts as coming after the caller's
 * work, so the caller can rely on the ledger until it unlocks. */
TN_MUST_CHECK uintptr_t tn_recent_pop(const tn_place **place);

/* The same, but once it has returned 0, no entry changes either until the caller unlocks. It also
 * brings all threads back to the first bin. */
TN_MUST_CHECK uintptr_t tn_recent_gather(const tn_place **place);

/* A fork holds every open bin, so that the child finds none half-changed. */
void tn_recent_before_fork(void);
void tn_recent_after_fork(bool in_child);

/* The rest need no lock, and never wait. They are inline because a call costs as much as they do.
 */

/* Whether threads have spread out since the last tn_recent_gather. */
static inline bool tn_recent_is_spread(void)
{
    return TN_LOAD(tn_recent.spread);
}

tn_recent_bin *tn_recent_spread_bin(void);
void tn_recent_move_to_next_bin(void);

static inline tn_recent_bin *tn_recent_own_bin(void)
{
    return __builtin_expect(tn_recent_is_spread(), 0) ? tn_recent_spread_bin() : tn_recent.bins;
}

/* Locks this thread's bin, or returns NULL if another thread holds it. */
static inline tn_recent_bin *tn_recent_try_bin(void)
{
    enum { FAST_PATH = 2 }; /* the lock's mark: a thread that only empties the bin is no rival */
    tn_recent_bin *own = tn_recent_own_bin();
    int holder = tn_spin_try(&own->lock, FAST_PATH);
    if (__builtin_expect(holder == FAST_PATH, 0)) {
        tn_recent_move_to_next_bin();
    }
    return holder ? NULL : own;
}

/* An address is in its first or its second choice of record. */
static inline tn_recent_record *tn_recent_choice(uintptr_t address, unsigned which)
{
    size_t first = address * UINT64_C(0x9E3779B97F4A7C15) >> (64 - TN_RECENT_BITS);
    return &tn_recent.records[first ^ which];
}

static inline tn_recent_record *tn_recent_find(uintptr_t address)
{
    tn_recent_record *first = tn_recent_choice(address, 0), *second = tn_recent_choice(address, 1);
    return TN_LOAD(first->address) == address    ? first
           : TN_LOAD(second->address) == address ? second
                                                 : NULL;
}

static inline bool tn_recent_is_current(tn_recent_record *record)
{
    return TN_LOAD(record->generation) == TN_LOAD(tn_recent.generation);
}

static inline bool tn_recent_has_room(tn_recent_bin *bin, size_t size)
{
    return TN_LOAD(bin->count) < TN_RECENT_CAPACITY &&
           TN_LOAD(bin->bytes) + size <= TN_LOAD(tn_host_source.cache_limit) / TN_RECENT_SHARE;
}

static inline uint64_t tn_recent_size_bit(size_t size)
{
    return (uint64_t)1 << (size * UINT64_C(0x9E3779B97F4A7C15) >> 58);
}

/* Whether it is worth locking this thread's bin to look for a size. */
static inline bool tn_recent_may_hold(size_t size)
{
    return TN_LOAD(tn_recent_own_bin()->sizes) & tn_recent_size_bit(size);
}

/* Defers the free of a host allocation. If it returns false, the caller must call tn_free. */
TN_MUST_CHECK static inline bool tn_recent_defer_free(uintptr_t address)
{
    tn_recent_record *found = tn_recent_find(address);
    tn_recent_bin *own = found && TN_LOAD(found->freed) != address ? tn_recent_try_bin() : NULL;
    if (!own) {
        return false;
    }
    uint64_t requester = TN_LOAD(found->requester);
    tn_entry *entry = TN_LOAD(found->entry);
    /* The address is live, so once another has taken its record, it cannot come back. `open` is
     * read first, because voiding the records waits only for the bins that are open. */
    bool deferred = TN_LOAD(own->open) && tn_recent_is_current(found) &&
                    TN_LOAD(found->address) == address && tn_recent_has_room(own, entry->size);
    if (__builtin_expect(deferred, 1)) {
        size_t count = TN_LOAD(own->count), size = entry->size;
        own->frees[count] = (tn_deferred_free){requester, size, address, entry, found};
        TN_STORE(own->bytes, TN_LOAD(own->bytes) + size);
        TN_STORE(own->sizes, (count ? TN_LOAD(own->sizes) : 0) | tn_recent_size_bit(size));
        TN_STORE(own->count, count + 1);
        TN_STORE(found->freed, address);
    }
    tn_spin_release(&own->lock);
    return deferred;
}

/* Removes a deferred free from its bin, whose lock the caller holds. */
static inline uintptr_t tn_recent_take(tn_recent_bin *bin, tn_deferred_free *taken)
{
    uintptr_t address = taken->address;
    size_t left = TN_LOAD(bin->count) - 1;
    TN_STORE(bin->bytes, TN_LOAD(bin->bytes) - taken->size);
    TN_STORE(taken->record->freed, 0);
    if (taken != &bin->frees[left]) {
        *taken = bin->frees[left];
    }
    TN_STORE(bin->count, left);
    return address;
}

/* Reuses a deferred free that has this account and size. Returns 0 if there is none. */
TN_MUST_CHECK static inline uintptr_t tn_allocate_recent(tn_account *account, size_t size,
                                                         uint16_t site)
{
    tn_recent_bin *own = tn_recent_try_bin();
    if (!own) {
        return 0;
    }
    uintptr_t address = 0;
    for (size_t each = TN_LOAD(own->count); each-- > 0;) {
        tn_deferred_free *candidate = &own->frees[each];
        if (__builtin_expect(candidate->size == size && candidate->requester == account->id, 1)) {
            /* A slab's entries share cache lines, so a needless write would slow other threads. */
            if (candidate->entry->site != site) {
                candidate->entry->site = site;
            }
            address = tn_recent_take(own, candidate);
            break;
        }
    }
    tn_spin_release(&own->lock);
    return address;
}

#endif
