#include "heap.h"

#include <stdlib.h>

/* How many blocks of a bin are tried before the next bin. */
#define FIT_PROBES 8

#define LIST_PUSH(head, item)                                                                      \
    do {                                                                                           \
        (item)->prev = NULL;                                                                       \
        (item)->next = *(head);                                                                    \
        if (*(head)) {                                                                             \
            (*(head))->prev = (item);                                                              \
        }                                                                                          \
        *(head) = (item);                                                                          \
    } while (0)

#define LIST_REMOVE(head, item)                                                                    \
    do {                                                                                           \
        *((item)->prev ? &(item)->prev->next : (head)) = (item)->next;                             \
        if ((item)->next) {                                                                        \
            (item)->next->prev = (item)->prev;                                                     \
        }                                                                                          \
    } while (0)

static unsigned bin_of(size_t size)
{
    unsigned power = 63 - (unsigned)__builtin_clzll(size);
    unsigned step = (size >> (power - TN_BIN_BITS)) & ((1u << TN_BIN_BITS) - 1);
    return power << TN_BIN_BITS | step;
}

static uint64_t bit_of(unsigned bin)
{
    return (uint64_t)1 << (bin % 64);
}

static void bin_insert(tn_heap *heap, tn_block *block)
{
    tn_bins *bins = &heap->free[block->state];
    unsigned bin = bin_of(block->size);
    LIST_PUSH(&bins->heads[bin], block);
    bins->occupied[bin / 64] |= bit_of(bin);
    heap->cached += block->state == TN_CACHED ? block->size : 0;
}

static void bin_remove(tn_heap *heap, tn_block *block)
{
    tn_bins *bins = &heap->free[block->state];
    unsigned bin = bin_of(block->size);
    LIST_REMOVE(&bins->heads[bin], block);
    if (!bins->heads[bin]) {
        bins->occupied[bin / 64] &= ~bit_of(bin);
    }
    heap->cached -= block->state == TN_CACHED ? block->size : 0;
}

/* The first occupied bin from `bin` on, or TN_BINS. */
static unsigned next_occupied(const tn_bins *bins, unsigned bin)
{
    uint64_t wanted = ~(bit_of(bin) - 1);
    for (unsigned word = bin / 64; word < TN_BINS / 64; word++, wanted = UINT64_MAX) {
        if (bins->occupied[word] & wanted) {
            return word * 64 + (unsigned)__builtin_ctzll(bins->occupied[word] & wanted);
        }
    }
    return TN_BINS;
}

/* The request's own bin comes first, or a loop would never get back what it just freed. */
static tn_block *find_fit(const tn_bins *bins, size_t size, size_t largest_region)
{
    unsigned bin = next_occupied(bins, bin_of(size));
    for (; bin < TN_BINS && bin <= bin_of(largest_region); bin = next_occupied(bins, bin + 1)) {
        tn_block *block = bins->heads[bin];
        for (int probe = 0; block && probe < FIT_PROBES; probe++, block = block->next) {
            if (block->size >= size && block->region->size <= largest_region) {
                return block;
            }
        }
    }
    return NULL;
}

static tn_block *find_largest(const tn_bins *bins)
{
    for (unsigned word = TN_BINS / 64; word-- > 0;) {
        if (bins->occupied[word]) {
            return bins->heads[word * 64 + 63 - (unsigned)__builtin_clzll(bins->occupied[word])];
        }
    }
    return NULL;
}

/* Neither block is in a bin. */
static void absorb_above(tn_block *block)
{
    tn_block *above = block->above;
    block->size += above->size;
    block->above = above->above;
    if (block->above) {
        block->above->below = block;
    }
    free(above);
}

/* Joins a block that is in no bin with the free blocks around it that are in one of `states`, a
 * bit set. Returns the joined block, also in no bin. */
static tn_block *merge(tn_heap *heap, tn_block *block, unsigned states)
{
    while (block->above && (states >> block->above->state & 1)) {
        bin_remove(heap, block->above);
        absorb_above(block);
    }
    while (block->below && (states >> block->below->state & 1)) {
        block = block->below;
        bin_remove(heap, block);
        absorb_above(block);
    }
    return block;
}

static tn_block *merge_all_free(tn_heap *heap, tn_block *block)
{
    bin_remove(heap, block);
    return merge(heap, block, 1u << TN_CACHED | 1u << TN_CLEAN);
}

/* Takes the first `size` bytes of a free block that is in no bin. With no memory to describe the
 * rest, it takes the whole block. */
static tn_block *carve(tn_heap *heap, tn_block *block, size_t size)
{
    tn_block *rest = block->size > size ? malloc(sizeof *rest) : NULL;
    if (rest) {
        *rest = *block;
        rest->address += size;
        rest->size -= size;
        rest->below = block;
        if (rest->above) {
            rest->above->below = rest;
        }
        block->above = rest;
        block->size = size;
        bin_insert(heap, rest);
    }
    if (block->region->taken++ == 0) {
        LIST_REMOVE(&heap->idle, block->region);
        LIST_PUSH(&heap->busy, block->region);
    }
    block->state = TN_TAKEN;
    block->account = NULL;
    block->requested = 0;
    return block;
}

tn_block *tn_heap_take(tn_heap *heap, size_t size, size_t largest_region, tn_state *was)
{
    for (tn_state state = TN_CACHED; state != TN_TAKEN; state++) {
        tn_block *block = find_fit(&heap->free[state], size, largest_region);
        if (block) {
            *was = state;
            bin_remove(heap, block);
            return carve(heap, block, size);
        }
    }
    return NULL;
}

void tn_heap_give(tn_heap *heap, tn_block *block, tn_state state)
{
    if (--block->region->taken == 0) {
        LIST_REMOVE(&heap->busy, block->region);
        LIST_PUSH(&heap->idle, block->region);
    }
    /* Cached and clean neighbours stay apart, which keeps `cached` exact. */
    block->state = state;
    bin_insert(heap, merge(heap, block, 1u << state));
}

tn_block *tn_heap_grow(tn_heap *heap, uintptr_t base, size_t region_size, tn_state state,
                       size_t size)
{
    tn_region *region = malloc(sizeof *region);
    if (!region) {
        return NULL;
    }
    *region = (tn_region){
        .size = region_size,
        .first = {.address = base, .size = region_size, .state = state, .region = region},
    };
    LIST_PUSH(&heap->idle, region);
    return carve(heap, &region->first, size);
}

bool tn_heap_drop_idle(tn_heap *heap, uintptr_t *base, size_t *size)
{
    tn_region *region = heap->idle;
    if (!region) {
        return false;
    }
    LIST_REMOVE(&heap->idle, region);
    *base = merge_all_free(heap, &region->first)->address;
    *size = region->size;
    free(region);
    return true;
}

tn_block *tn_heap_take_cached_run(tn_heap *heap)
{
    tn_block *block = find_largest(&heap->free[TN_CACHED]);
    if (!block) {
        return NULL;
    }
    block = merge_all_free(heap, block);
    return carve(heap, block, block->size);
}

typedef struct {
    size_t requested, cached, free_blocks;
} totals;

static const char *check_region(const tn_region *region, bool idle, totals *sum)
{
    uintptr_t end = region->first.address;
    size_t taken = 0;
    for (const tn_block *block = &region->first; block; block = block->above) {
        const tn_block *above = block->above;
        if (block->address != end || block->region != region || (above && above->below != block)) {
            return "a block does not follow its neighbour";
        }
        end += block->size;
        if (block->state == TN_TAKEN) {
            taken++;
            sum->requested += block->requested;
            continue;
        }
        if (above && above->state == block->state) {
            return "two free neighbours were not merged";
        }
        sum->free_blocks++;
        sum->cached += block->state == TN_CACHED ? block->size : 0;
    }
    if (end != region->first.address + region->size) {
        return "the blocks do not cover their region";
    }
    return taken == region->taken && idle == (taken == 0) ? NULL : "a region miscounts its blocks";
}

static const char *check_bins(const tn_bins *bins, tn_state state, size_t *binned)
{
    for (unsigned bin = 0; bin < TN_BINS; bin++) {
        if (!bins->heads[bin] != !(bins->occupied[bin / 64] & bit_of(bin))) {
            return "a bin disagrees with its bit";
        }
        for (const tn_block *block = bins->heads[bin]; block; block = block->next, ++*binned) {
            if (block->state != state || bin_of(block->size) != bin) {
                return "a block is in the wrong bin";
            }
        }
    }
    return NULL;
}

const char *tn_heap_check(const tn_heap *heap, size_t *requested)
{
    totals sum = {0};
    size_t binned = 0;
    const char *fault = NULL;
    for (const tn_region *region = heap->busy; region && !fault; region = region->next) {
        fault = check_region(region, false, &sum);
    }
    for (const tn_region *region = heap->idle; region && !fault; region = region->next) {
        fault = check_region(region, true, &sum);
    }
    for (tn_state state = TN_CACHED; state != TN_TAKEN && !fault; state++) {
        fault = check_bins(&heap->free[state], state, &binned);
    }
    if (!fault && (binned != sum.free_blocks || heap->cached != sum.cached)) {
        fault = "the bins and the regions disagree on what is free";
    }
    *requested += sum.requested;
    return fault;
}
