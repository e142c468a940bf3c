#include "allocator/recent.h"

struct tn_recent tn_recent;
static uint64_t open_bins; /* a bit for each */
static _Thread_local unsigned bin_number;

tn_recent_bin *tn_recent_spread_bin(void)
{
    return &tn_recent.bins[bin_number];
}

void tn_recent_move_to_next_bin(void)
{
    bin_number = (bin_number + 1) % TN_RECENT_BINS;
    TN_STORE(tn_recent.spread, true);
}

static inline bool is_taken(tn_recent_record *each)
{
    return TN_LOAD(each->address) && tn_recent_is_current(each);
}

static void open_own_bin(void)
{
    tn_recent_bin *own = tn_recent_own_bin();
    uint64_t bit = (uint64_t)1 << (own - tn_recent.bins);
    if (!(open_bins & bit)) {
        open_bins |= bit;
        TN_STORE(own->open, true);
    }
}

void tn_recent_add(const tn_allocation *allocation, const tn_account *requester)
{
    static unsigned turn;
    tn_recent_record *new = tn_recent_choice(allocation->address, 0),
                     *second = tn_recent_choice(allocation->address, 1);
    if (is_taken(new) && (!is_taken(second) || turn++ % 2)) {
        new = second;
    }
    TN_STORE(new->address, 0);
    TN_STORE(new->requester, requester->id);
    TN_STORE(new->generation, TN_LOAD(tn_recent.generation));
    TN_STORE(new->entry, allocation->entry);
    TN_STORE(new->freed, 0);
    new->block = allocation->block;
    TN_STORE(new->address, allocation->address);
    open_own_bin();
}

tn_allocation tn_recent_forget(uintptr_t address)
{
    tn_recent_record *found = tn_recent_find(address);
    if (!found) {
        return (tn_allocation){0};
    }
    TN_STORE(found->address, 0);
    open_own_bin(); /* for this thread's next free */
    return (tn_allocation){found->block, TN_LOAD(found->entry), address};
}

void tn_recent_forget_all(void)
{
    TN_STORE(tn_recent.generation, TN_LOAD(tn_recent.generation) + 1);
}

bool tn_recent_must_flush(uintptr_t address)
{
    tn_recent_record *found = tn_recent_find(address);
    return found && (TN_LOAD(found->freed) == address ||
                     !tn_recent_has_room(tn_recent_own_bin(), TN_LOAD(found->entry)->size));
}

/* If the bin is empty and `close` is set, it closes the bin. */
static uintptr_t pop_from(tn_recent_bin *from, bool close, const tn_place **place)
{
    uintptr_t address = 0;
    tn_spin_acquire(&from->lock);
    size_t count = TN_LOAD(from->count);
    if (count) {
        *place = from->frees[count - 1].entry->account->place;
        address = tn_recent_take(from, &from->frees[count - 1]);
    } else if (close) {
        TN_STORE(from->open, false);
        open_bins &= ~((uint64_t)1 << (from - tn_recent.bins));
    }
    tn_spin_release(&from->lock);
    return address;
}

static uintptr_t pop_or_close(uint64_t chosen, const tn_place **place)
{
    uintptr_t address = 0;
    for (; chosen && !address; chosen &= chosen - 1) {
        address = pop_from(&tn_recent.bins[__builtin_ctzll(chosen)], true, place);
    }
    return address;
}

/* All bins are empty at once if the others are closed when this thread's is seen to be empty. */
uintptr_t tn_recent_pop(const tn_place **place)
{
    if (!open_bins) {
        return 0;
    }
    tn_recent_bin *own = tn_recent_own_bin();
    uint64_t others = open_bins & ~((uint64_t)1 << (own - tn_recent.bins));
    uintptr_t address = TN_LOAD(own->count) ? pop_from(own, false, place) : 0;
    if (!address && others && !(address = pop_or_close(others, place)) && TN_LOAD(own->count)) {
        address = pop_from(own, false, place);
    }
    return address;
}

uintptr_t tn_recent_gather(const tn_place **place)
{
    TN_STORE(tn_recent.spread, false);
    return pop_or_close(open_bins, place);
}

void tn_recent_before_fork(void)
{
    for (uint64_t left = open_bins; left; left &= left - 1) {
        tn_spin_acquire(&tn_recent.bins[__builtin_ctzll(left)].lock);
    }
}

/* In the child, a closed bin can be locked too, by a thread that was looking into it. */
void tn_recent_after_fork(bool in_child)
{
    for (int each = 0; each < TN_RECENT_BINS; each++) {
        if (in_child ? TN_LOAD(tn_recent.bins[each].lock) != 0 : open_bins >> each & 1) {
            tn_spin_release(&tn_recent.bins[each].lock);
        }
    }
}
