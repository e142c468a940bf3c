#include "heap/heap.h"

#include "common/faults.h"
#include "common/list.h"
#include "os/tree.h"

#include <stdlib.h>

/* How many blocks of a bin are tried before the next bin. */
#define FIT_PROBES 8

#define MAX_SPARES 256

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

/* The tail is in no bin: it is its region's last block. */
static void bin_insert(tn_heap *heap, tn_block *block)
{
    if (block->region->retired) {
        return;
    }
    heap->cached += block->state == TN_CLEAN ? 0 : block->size;
    if (block->state != TN_TAIL) {
        tn_bins *bins = &heap->free[block->state];
        unsigned bin = bin_of(block->size);
        LIST_PUSH(&bins->heads[bin], block);
        bins->occupied[bin / 64] |= bit_of(bin);
        bins->count++;
    }
}

static void bin_remove(tn_heap *heap, tn_block *block)
{
    if (block->region->retired) {
        return;
    }
    heap->cached -= block->state == TN_CLEAN ? 0 : block->size;
    if (block->state != TN_TAIL) {
        tn_bins *bins = &heap->free[block->state];
        unsigned bin = bin_of(block->size);
        LIST_REMOVE(&bins->heads[bin], block);
        if (!bins->heads[bin]) {
            bins->occupied[bin / 64] &= ~bit_of(bin);
        }
        bins->count--;
    }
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

/* Tries the bin of the request's own size first, so that a loop gets back what it just freed. */
static tn_block *find_fit(const tn_bins *bins, size_t size, size_t largest_region, size_t probes)
{
    unsigned bin = bins->count ? next_occupied(bins, bin_of(size)) : TN_BINS;
    for (; bin < TN_BINS && bin <= bin_of(largest_region); bin = next_occupied(bins, bin + 1)) {
        tn_block *block = bins->heads[bin];
        for (size_t probe = 0; block && probe < probes; probe++, block = block->next) {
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

static tn_block *find_tail(const tn_heap *heap)
{
    return heap->growing && heap->growing->last->state == TN_TAIL ? heap->growing->last : NULL;
}

static void keep_spare(tn_heap *heap, tn_block *unused)
{
    if (heap->spare_count == MAX_SPARES) {
        free(unused);
    } else {
        unused->next = heap->spares;
        heap->spares = unused;
        heap->spare_count++;
    }
}

/* Returns NULL without memory. It is a fault point even when there is a spare, so that the points
 * are the same in every run. */
static tn_block *take_spare(tn_heap *heap)
{
    if (tn_should_inject_fault()) {
        return NULL;
    }
    tn_block *spare = heap->spares;
    if (!spare) {
        return malloc(sizeof *spare);
    }
    heap->spares = spare->next;
    heap->spare_count--;
    return spare;
}

/* Makes `new` describe the `size` bytes above `block`. It does not put `new` in a bin. */
static tn_block *link_above(tn_block *block, tn_block *new, size_t size, tn_state state)
{
    new->address = block->address + block->size;
    new->size = size;
    new->state = state;
    new->region = block->region;
    new->below = block;
    new->above = block->above;
    *(new->above ? &new->above->below : &new->region->last) = new;
    block->above = new;
    return new;
}

/* Neither block is in a bin. */
static void absorb_above(tn_heap *heap, tn_block *block)
{
    tn_block *above = block->above;
    block->size += above->size;
    block->above = above->above;
    *(block->above ? &block->above->below : &block->region->last) = block;
    keep_spare(heap, above);
}

/* Joins a block that is in no bin with the free blocks around it that are in one of `states`, a
 * bit set. Returns the joined block, also in no bin. */
static tn_block *merge(tn_heap *heap, tn_block *block, unsigned states)
{
    while (block->above && (states >> block->above->state & 1)) {
        bin_remove(heap, block->above);
        absorb_above(heap, block);
    }
    while (block->below && (states >> block->below->state & 1)) {
        block = block->below;
        bin_remove(heap, block);
        absorb_above(heap, block);
    }
    return block;
}

static tn_block *merge_all_free(tn_heap *heap, tn_block *block)
{
    bin_remove(heap, block);
    return merge(heap, block, ~(1u << TN_ALLOCATED));
}

/* Allocates the first `size` bytes of a free block that is in no bin. If there is no memory to
 * describe the remainder, it allocates the whole block. */
static tn_block *carve(tn_heap *heap, tn_block *block, size_t size)
{
    size_t left = block->size - size;
    tn_block *rest = left ? take_spare(heap) : NULL;
    if (rest) {
        block->size = size;
        bin_insert(heap, link_above(block, rest, left, block->state));
    }
    if (block->region->allocated++ == 0) {
        LIST_REMOVE(&heap->idle, block->region);
        LIST_PUSH(&heap->busy, block->region);
    }
    block->state = TN_ALLOCATED;
    return block;
}

static void touch(const tn_block *block)
{
    uintptr_t end = block->address + block->size;
    block->region->untouched = end > block->region->untouched ? end : block->region->untouched;
}

tn_block *tn_heap_alloc(tn_heap *heap, size_t size, size_t largest_region, size_t *dirty)
{
    const tn_bins *cached = &heap->free[TN_CACHED];
    tn_block *block = find_fit(cached, size, largest_region, FIT_PROBES);
    block = block ? block : find_fit(&heap->free[TN_CLEAN], size, largest_region, FIT_PROBES);
    block = block || tn_heap_tail(heap) < size ? block : find_tail(heap);
    /* A workspace may not be allowed to grow, so its heap searches every block before it fails. */
    block = block || !heap->growing ? block : find_fit(cached, size, largest_region, SIZE_MAX);
    if (!block) {
        return NULL;
    }
    bool clean = block->state == TN_CLEAN;
    bin_remove(heap, block);
    carve(heap, block, size);

    uintptr_t untouched = block->region->untouched;
    size_t touched = clean || untouched < block->address ? 0 : untouched - block->address;
    *dirty = touched < block->size ? touched : block->size;
    touch(block);
    return block;
}

bool tn_heap_fits_cached(const tn_heap *heap, size_t size, size_t largest_region)
{
    return find_fit(&heap->free[TN_CACHED], size, largest_region, FIT_PROBES) != NULL;
}

bool tn_heap_grow_block(tn_block *block, size_t size)
{
    tn_heap *heap = block->region->heap;
    size_t available = block->size;
    for (tn_block *each = block->above; available < size; each = each->above) {
        if (!each || each->state == TN_ALLOCATED || block->region->retired) {
            return false;
        }
        available += each->size;
    }
    while (block->size < size) {
        tn_block *above = block->above;
        size_t more = size - block->size;
        bin_remove(heap, above);
        carve(heap, above, more < above->size ? more : above->size);
        block->region->allocated--;
        absorb_above(heap, block);
    }
    touch(block);
    return true;
}

void tn_heap_shrink_block(tn_block *block, size_t size)
{
    tn_heap *heap = block->region->heap;
    size_t left = block->size - size;
    tn_block *rest = left ? take_spare(heap) : NULL;
    if (rest) {
        block->size = size;
        link_above(block, rest, left, TN_ALLOCATED);
        block->region->allocated++;
        tn_heap_free(rest, TN_CACHED);
    }
}

void tn_heap_free(tn_block *block, tn_state state)
{
    tn_region *region = block->region;
    tn_heap *heap = region->heap;
    if (--region->allocated == 0) {
        LIST_REMOVE(&heap->busy, region);
        LIST_PUSH(&heap->idle, region);
    }
    /* Cached and clean neighbours stay apart, which keeps `cached` exact. */
    bool cached = state == TN_CACHED;
    block = merge(heap, block, cached ? 1u << TN_CACHED | 1u << TN_TAIL : 1u << TN_CLEAN);
    block->state = cached && !block->above && region == heap->growing ? TN_TAIL : state;
    bin_insert(heap, block);
}

/* Overlapping regions compare equal, so a key of one byte finds the region that contains it. */
static int compare_regions(const void *left, const void *right)
{
    const tn_region *a = left, *b = right;
    return (a->first.address >= b->first.address + b->size) -
           (b->first.address >= a->first.address + a->size);
}

tn_region *tn_heap_region_at(const tn_heap *heap, uintptr_t address)
{
    const tn_region key = {.size = 1, .first.address = address};
    return tn_tree_find(&heap->by_address, &key, compare_regions);
}

/* Turns the growing region into an ordinary one. */
static void end_growth(tn_heap *heap)
{
    tn_block *tail = find_tail(heap);
    if (tail) {
        bin_remove(heap, tail);
        tail->state = TN_CACHED;
        bin_insert(heap, tail);
    }
    heap->growing = NULL;
}

bool tn_heap_add(tn_heap *heap, uintptr_t base, size_t size, tn_state state)
{
    tn_region *region = tn_malloc(sizeof *region);
    if (!region) {
        return false;
    }
    *region = (tn_region){
        .heap = heap,
        .size = size,
        .untouched = base,
        .last = &region->first,
        .first = {.address = base, .size = size, .state = state, .region = region},
    };
    if (!tn_tree_add(&heap->by_address, region, compare_regions)) {
        free(region);
        return false;
    }
    if (state == TN_TAIL) {
        end_growth(heap);
        heap->growing = region;
    }
    heap->size += size;
    LIST_PUSH(&heap->idle, region);
    bin_insert(heap, &region->first);
    return true;
}

size_t tn_heap_tail(const tn_heap *heap)
{
    const tn_block *tail = find_tail(heap);
    return tail ? tail->size : 0;
}

void tn_heap_extend(tn_heap *heap, size_t more, tn_block *spare)
{
    tn_block *tail = find_tail(heap);
    if (tail) {
        tail->size += more;
        heap->cached += more;
        keep_spare(heap, spare);
    } else {
        bin_insert(heap, link_above(heap->growing->last, spare, more, TN_TAIL));
    }
    heap->growing->size += more;
    heap->size += more;
}

void tn_heap_fence(tn_heap *heap, size_t offset, size_t width)
{
    tn_block *tail = find_tail(heap);
    uintptr_t fence = tail->region->first.address + offset;
    if (tail->address < fence && fence + width < tail->address + tail->size) {
        bin_remove(heap, tail);
        tn_block *before = carve(heap, tail, fence - tail->address);
        if ((tail = find_tail(heap))) {
            bin_remove(heap, tail);
            carve(heap, tail, width);
        }
        tn_heap_free(before, TN_CACHED);
    }
}

static bool drop_first(tn_heap *heap, tn_region **list, uintptr_t *base, size_t *size)
{
    tn_region *region = *list;
    if (!region) {
        return false;
    }
    LIST_REMOVE(list, region);
    tn_tree_remove(&heap->by_address, region, compare_regions);
    for (tn_block *block = region->last, *below; block; block = below) {
        below = block->below;
        if (block->state != TN_ALLOCATED) {
            bin_remove(heap, block);
        }
        if (below) {
            free(block);
        }
    }
    *base = region->first.address;
    *size = region->size;
    heap->size -= region->size;
    heap->growing = heap->growing == region ? NULL : heap->growing;
    free(region);
    return true;
}

bool tn_heap_drop_idle(tn_heap *heap, uintptr_t *base, size_t *size)
{
    return drop_first(heap, &heap->idle, base, size);
}

bool tn_heap_drop_any(tn_heap *heap, uintptr_t *base, size_t *size)
{
    for (tn_block *spare; (spare = heap->spares); heap->spare_count--) {
        heap->spares = spare->next;
        free(spare);
    }
    return drop_first(heap, heap->idle ? &heap->idle : &heap->busy, base, size);
}

tn_block *tn_heap_alloc_cached_run(tn_heap *heap)
{
    tn_block *block = find_tail(heap);
    block = block ? block : find_largest(&heap->free[TN_CACHED]);
    if (!block) {
        return NULL;
    }
    block = merge_all_free(heap, block);
    return carve(heap, block, block->size);
}

void tn_heap_recache_clean(tn_heap *heap)
{
    for (tn_block *block; (block = find_largest(&heap->free[TN_CLEAN]));) {
        bin_remove(heap, block);
        tn_heap_free(carve(heap, block, block->size), TN_CACHED);
    }
}

void tn_heap_relocate(tn_region *region, uintptr_t base, size_t size)
{
    tn_heap *heap = region->heap;
    tn_tree_remove(&heap->by_address, region, compare_regions);
    tn_block *block = merge(heap, &region->first, ~(1u << TN_ALLOCATED));
    block->address = base;
    heap->size += size - region->size;
    block->size = region->size = size;
    region->untouched = base + size;
    /* This reuses the node that was just freed. If it fails, `locate` will not find the array. */
    (void)tn_tree_add(&heap->by_address, region, compare_regions);
}

void tn_heap_retire(tn_region *region)
{
    if (region->heap->growing == region) {
        end_growth(region->heap);
    }
    for (tn_block *block = &region->first; block; block = block->above) {
        if (block->state != TN_ALLOCATED) {
            bin_remove(region->heap, block);
        }
    }
    region->retired = true;
}

typedef struct {
    size_t size, cached, binned;
} totals;

static const char *check_region(const tn_region *region, bool idle, totals *sum)
{
    uintptr_t end = region->first.address;
    size_t allocated = 0;
    for (const tn_block *block = &region->first; block; block = block->above) {
        const tn_block *above = block->above;
        if (block->address != end || block->region != region ||
            (above ? above->below : region->last) != block) {
            return "a block does not follow its neighbour";
        }
        end += block->size;
        if (block->state == TN_ALLOCATED) {
            allocated++;
            continue;
        }
        if (above && (above->state == TN_TAIL ? TN_CACHED : above->state) == block->state) {
            return "two free neighbours were not merged";
        }
        if (block->state == TN_TAIL && block != find_tail(region->heap)) {
            return "a tail is not at the end of the growing region";
        }
        if (!region->retired) {
            sum->binned += block->state != TN_TAIL;
            sum->cached += block->state == TN_CLEAN ? 0 : block->size;
        }
    }
    sum->size += region->size;
    if (end != region->first.address + region->size) {
        return "the blocks do not cover their region";
    }
    return allocated == region->allocated && idle == (allocated == 0)
               ? NULL
               : "a region miscounts its blocks";
}

static const char *check_bins(const tn_bins *bins, tn_state state)
{
    size_t count = 0;
    for (unsigned bin = 0; bin < TN_BINS; bin++) {
        if (!bins->heads[bin] != !(bins->occupied[bin / 64] & bit_of(bin))) {
            return "a bin disagrees with its bit";
        }
        for (const tn_block *block = bins->heads[bin]; block; block = block->next, count++) {
            if (block->state != state || bin_of(block->size) != bin) {
                return "a block is in the wrong bin";
            }
        }
    }
    return count == bins->count ? NULL : "the bins miscount their blocks";
}

const char *tn_heap_check(const tn_heap *heap)
{
    totals sum = {0};
    const char *problem = NULL;
    for (const tn_region *region = heap->busy; region && !problem; region = region->next) {
        problem = check_region(region, false, &sum);
    }
    for (const tn_region *region = heap->idle; region && !problem; region = region->next) {
        problem = check_region(region, true, &sum);
    }
    for (tn_state state = TN_CACHED; state != TN_TAIL && !problem; state++) {
        problem = check_bins(&heap->free[state], state);
    }
    size_t binned = heap->free[TN_CACHED].count + heap->free[TN_CLEAN].count;
    if (!problem &&
        (binned != sum.binned || heap->cached != sum.cached || heap->size != sum.size)) {
        problem = "the bins and the regions disagree on what is free";
    }
    return problem;
}
