#include "allocator/recent.h"

#include "os/lock.h"

#define TABLE_BITS 11
#define BINS 64
#define BIN_CAPACITY 256

/* A bin holds at most this share of the bytes that the host's pool may cache. */
#define BIN_SHARE 8

#define LOAD(field) atomic_load_explicit(&(field), memory_order_acquire)
#define STORE(field, value) atomic_store_explicit(&(field), value, memory_order_release)

/* An allocation whose free may be deferred. It is written under the allocator's lock, and read
 * without it, as in a seqlock: `address` is 0 while the other fields change. */
typedef struct {
    _Alignas(TN_CACHE_LINE) atomic_uintptr_t address;
    _Atomic uint64_t requester; /* the id of the account that made the request */
    _Atomic uint64_t generation;
    _Atomic(const tn_place *) place;
    _Atomic(tn_entry *) entry;
    atomic_uintptr_t freed; /* the address while its free is deferred, to catch a second free */
} record;

typedef struct {
    uint64_t requester;
    size_t size;
    uintptr_t address;
    tn_entry *entry;
    record *record; /* it may describe another allocation by now */
} deferred_free;

/* A closed bin is empty, and can be opened only under the allocator's lock. */
typedef struct {
    _Alignas(TN_CACHE_LINE) tn_spin_lock lock;
    atomic_bool open;
    atomic_size_t count;
    size_t bytes;
    deferred_free frees[BIN_CAPACITY];
} bin;

/* The mark of a bin's lock while the fast path holds it. */
enum { IN_USE = 2 };

static record table[1 << TABLE_BITS];
static bin bins[BINS];
static uint64_t open_bins; /* a bit for each */
static _Thread_local unsigned bin_number;

/* Every call reads these, so they have a cache line to themselves. */
static struct {
    _Alignas(TN_CACHE_LINE) _Atomic uint64_t generation; /* older records are void */
    atomic_bool spread;
} shared;

bool tn_recent_is_spread(void)
{
    return LOAD(shared.spread);
}

static inline bin *own_bin(void)
{
    return __builtin_expect(LOAD(shared.spread), 0) ? &bins[bin_number] : bins;
}

static __attribute__((noinline)) void move_to_next_bin(void)
{
    bin_number = (bin_number + 1) % BINS;
    STORE(shared.spread, true);
}

/* Locks this thread's bin, or returns NULL if another thread holds it. */
static inline bin *try_own_bin(void)
{
    bin *own = own_bin();
    int holder = tn_spin_try(&own->lock, IN_USE);
    if (holder == IN_USE) {
        move_to_next_bin();
    }
    return holder ? NULL : own;
}

/* An address is in its first or its second choice of record. */
static inline record *choice(uintptr_t address, unsigned which)
{
    return &table[(address * UINT64_C(0x9E3779B97F4A7C15) >> (64 - TABLE_BITS)) ^ which];
}

static inline record *find(uintptr_t address)
{
    record *first = choice(address, 0), *second = choice(address, 1);
    return LOAD(first->address) == address    ? first
           : LOAD(second->address) == address ? second
                                              : NULL;
}

static inline bool is_taken(record *each)
{
    return LOAD(each->address) && LOAD(each->generation) == LOAD(shared.generation);
}

static void open_own_bin(void)
{
    bin *own = own_bin();
    uint64_t bit = (uint64_t)1 << (own - bins);
    if (!(open_bins & bit)) {
        open_bins |= bit;
        STORE(own->open, true);
    }
}

void tn_recent_add(const tn_allocation *allocation, const tn_account *requester)
{
    static unsigned turn;
    record *new = choice(allocation->address, 0), *second = choice(allocation->address, 1);
    if (is_taken(new) && (!is_taken(second) || turn++ % 2)) {
        new = second;
    }
    STORE(new->address, 0);
    STORE(new->requester, requester->id);
    STORE(new->generation, LOAD(shared.generation));
    STORE(new->place, requester->place);
    STORE(new->entry, allocation->entry);
    STORE(new->freed, 0);
    STORE(new->address, allocation->address);
    open_own_bin();
}

void tn_recent_forget(uintptr_t address)
{
    record *found = find(address);
    if (found) {
        STORE(found->address, 0);
        open_own_bin(); /* for this thread's next free */
    }
}

void tn_recent_forget_all(void)
{
    STORE(shared.generation, LOAD(shared.generation) + 1);
}

tn_deferral tn_recent_defer_free(const tn_place *place, uintptr_t address)
{
    record *found = find(address);
    if (!found) {
        return TN_NOT_DEFERRED;
    }
    if (LOAD(found->freed) == address) {
        return TN_MUST_FLUSH;
    }
    uint64_t requester = LOAD(found->requester), generation = LOAD(found->generation);
    tn_entry *entry = LOAD(found->entry);
    /* The address is live, so once another has taken its record, it cannot come back. */
    bin *own =
        LOAD(found->place) == place && LOAD(found->address) == address ? try_own_bin() : NULL;
    if (!own) {
        return TN_NOT_DEFERRED;
    }
    size_t count = LOAD(own->count), size = entry->size;
    tn_deferral result = TN_DEFERRED;
    if (!LOAD(own->open) || generation != LOAD(shared.generation)) {
        result = TN_NOT_DEFERRED;
    } else if (count == BIN_CAPACITY ||
               own->bytes + size > LOAD(tn_host_source.cache_limit) / BIN_SHARE) {
        result = TN_MUST_FLUSH;
    } else {
        own->frees[count] = (deferred_free){requester, size, address, entry, found};
        own->bytes += size;
        STORE(own->count, count + 1);
        STORE(found->freed, address);
    }
    tn_spin_release(&own->lock);
    return result;
}

/* Caller holds the bin's lock. */
static inline uintptr_t take(bin *from, deferred_free *taken)
{
    uintptr_t address = taken->address;
    size_t left = LOAD(from->count) - 1;
    from->bytes -= taken->size;
    STORE(taken->record->freed, 0);
    if (taken != &from->frees[left]) {
        *taken = from->frees[left];
    }
    STORE(from->count, left);
    return address;
}

uintptr_t tn_allocate_recent(tn_account *account, size_t size, uint16_t site)
{
    bin *own = try_own_bin();
    if (!own) {
        return 0;
    }
    uintptr_t address = 0;
    for (size_t each = LOAD(own->count); each-- > 0;) {
        deferred_free *candidate = &own->frees[each];
        if (candidate->size == size && candidate->requester == account->id) {
            /* A slab's entries share cache lines, so a needless write would slow other threads. */
            if (candidate->entry->site != site) {
                candidate->entry->site = site;
            }
            address = take(own, candidate);
            break;
        }
    }
    tn_spin_release(&own->lock);
    return address;
}

/* If the bin is empty and `close` is set, it closes the bin. */
static uintptr_t pop_from(bin *from, bool close, const tn_place **place)
{
    uintptr_t address = 0;
    tn_spin_acquire(&from->lock);
    size_t count = LOAD(from->count);
    if (count) {
        *place = from->frees[count - 1].entry->account->place;
        address = take(from, &from->frees[count - 1]);
    } else if (close) {
        STORE(from->open, false);
        open_bins &= ~((uint64_t)1 << (from - bins));
    }
    tn_spin_release(&from->lock);
    return address;
}

static uintptr_t pop_or_close(uint64_t chosen, const tn_place **place)
{
    uintptr_t address = 0;
    for (; chosen && !address; chosen &= chosen - 1) {
        address = pop_from(&bins[__builtin_ctzll(chosen)], true, place);
    }
    return address;
}

/* All bins are empty at once if the others are closed when this thread's is seen to be empty. */
uintptr_t tn_recent_pop(const tn_place **place)
{
    if (!open_bins) {
        return 0;
    }
    bin *own = own_bin();
    uint64_t others = open_bins & ~((uint64_t)1 << (own - bins));
    uintptr_t address = LOAD(own->count) ? pop_from(own, false, place) : 0;
    if (!address && others && !(address = pop_or_close(others, place)) && LOAD(own->count)) {
        address = pop_from(own, false, place);
    }
    return address;
}

uintptr_t tn_recent_gather(const tn_place **place)
{
    STORE(shared.spread, false);
    return pop_or_close(open_bins, place);
}

void tn_recent_before_fork(void)
{
    for (uint64_t left = open_bins; left; left &= left - 1) {
        tn_spin_acquire(&bins[__builtin_ctzll(left)].lock);
    }
}

/* In the child, a closed bin can be locked too, by a thread that was looking into it. */
void tn_recent_after_fork(bool in_child)
{
    for (int each = 0; each < BINS; each++) {
        if (in_child ? LOAD(bins[each].lock) != 0 : open_bins >> each & 1) {
            tn_spin_release(&bins[each].lock);
        }
    }
}
