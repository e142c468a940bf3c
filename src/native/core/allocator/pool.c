#include "allocator/pool.h"

#include "allocator/file_source.h"
#include "allocator/guard.h"
#include "allocator/tracer.h"
#include "common/faults.h"
#include "os/host_source.h"
#include "os/lock.h"
#include "os/malloc_trim.h"

#include <stdlib.h>

/* A closed pool waits until it has this much to release. Otherwise each small array that outlived
 * it would cost a system call. */
#define CLOSED_CACHE ((size_t)256 << 10)

/* A file's regions are whole huge pages, so blocks of up to a quarter of this size share them. */
#define SHARED_FILE_REGION ((size_t)32 << 20)

tn_pool *tn_pools;

tn_pool *tn_pool_create(tn_place *place, tn_source *source)
{
    tn_pool *pool = tn_calloc(1, sizeof *pool);
    if (pool) {
        pool->source = source;
        pool->place = place;
        pool->id = tn_new_id();
        pool->owners = 1;
        LIST_PUSH(&tn_pools, pool);
    }
    return pool;
}

/* Guard mode's quarantine. */

static void enqueue(tn_queue *queue, tn_block *block)
{
    block->next = NULL;
    *(queue->first ? &queue->last->next : &queue->first) = block;
    queue->last = block;
    queue->count++;
    queue->size += block->size;
}

static tn_block *dequeue(tn_queue *queue)
{
    tn_block *block = queue->first;
    queue->first = block->next;
    queue->count--;
    queue->size -= block->size;
    return block;
}

static void shrink_quarantine(tn_pool *pool, size_t keep)
{
    while (pool->quarantine.size > keep) {
        tn_block *block = dequeue(&pool->quarantine);
        tn_guard_check_freed(block);
        tn_heap_free(block, TN_CACHED);
    }
}

void tn_pool_flush_quarantine(tn_pool *pool)
{
    shrink_quarantine(pool, 0);
}

/* Checks the canaries of a block that was just freed. Returns true if it went into quarantine. */
static bool quarantine_block(tn_pool *pool, tn_block *block)
{
    bool eligible = !pool->source->persistent && !block->region->retired;
    tn_guard_check_live(block);
    if (eligible) {
        tn_guard_poison(block);
        shrink_quarantine(pool, TN_QUARANTINE_SIZE);
        enqueue(&pool->quarantine, block);
    }
    tn_guard_hide(block->address, block->size);
    return eligible;
}

tn_region *tn_pool_region_at(const tn_pool *pool, uintptr_t address)
{
    tn_region *region = NULL;
    for (int heap = 0; heap < TN_HEAPS && !region; heap++) {
        region = tn_heap_region_at(&pool->heaps[heap], address);
    }
    return region;
}

void tn_pools_in_child(void)
{
    for (tn_pool *pool = tn_pools; pool; pool = pool->next) {
        pool->holds = 0;
        pool->workspace.growing = false;
    }
}

/* Returning memory to the source. The caller of each function holds the pool. */

static void release_region(tn_pool *pool, uintptr_t base, size_t size)
{
    tn_source *source = pool->source;
    bool guarded = pool->place->guarded;
    tn_unlock();
    if (guarded) {
        tn_guard_show(base, size);
    }
    source->release(source, base, size);
    tn_lock();
}

static bool release_idle_region(tn_pool *pool)
{
    uintptr_t base;
    size_t size;
    for (int heap = 0; heap < TN_HEAPS; heap++) {
        if (tn_heap_drop_idle(&pool->heaps[heap], &base, &size)) {
            release_region(pool, base, size);
            return true;
        }
    }
    return false;
}

static bool purge_cached_run(tn_pool *pool)
{
    tn_source *source = pool->source;
    void (*purge)(tn_source *, uintptr_t, size_t) = pool->closed ? source->abandon : source->purge;
    tn_block *run = NULL;
    for (int heap = 0; heap < TN_HEAPS && purge && !run; heap++) {
        run = tn_heap_alloc_cached_run(&pool->heaps[heap]);
    }
    if (run) {
        tn_unlock();
        tn_guard_show(run->address, pool->place->guarded ? run->size : 0);
        purge(source, run->address, run->size);
        tn_guard_hide(run->address, pool->place->guarded ? run->size : 0);
        tn_lock();
        tn_heap_free(run, TN_CLEAN);
    }
    return run != NULL;
}

static void close_slab(tn_pool *pool, tn_slab *slab)
{
    tn_block *block = tn_slab_close(&pool->slabs, slab);
    tn_index_remove(pool->place->index, block);
    tn_heap_free(block, TN_CACHED);
}

/* This calls the source under the lock. Only the host has slabs, and its source does not block. */
static void purge_slabs(tn_pool *pool)
{
    for (size_t width = TN_SLOT_STEP; width <= TN_LARGEST_SLOT; width += TN_SLOT_STEP) {
        for (tn_slab *slab = *tn_slabs_for(&pool->slabs, width), *next; slab; slab = next) {
            next = slab->next;
            if (!slab->allocated) {
                close_slab(pool, slab);
            } else if (slab->cached) {
                tn_slab_purge(&pool->slabs, slab, pool->source);
            }
        }
    }
}

/* Brings the cache down to `keep` bytes if it can, idle regions first. */
static void shrink(tn_pool *pool, size_t keep)
{
    tn_trace_trimming(true);
    shrink_quarantine(pool, keep);
    if (pool->slabs.cached && pool->slabs.cached >= keep) {
        purge_slabs(pool);
    }
    /* Limit the loop to what is free now, so that it ends even if other threads go on freeing. */
    size_t steps = 0;
    for (int heap = 0; heap < TN_HEAPS; heap++) {
        const tn_bins *bins = pool->heaps[heap].free;
        steps += bins[TN_CACHED].count + bins[TN_CLEAN].count + 1;
    }
    while (steps-- && (!keep || tn_pool_cached(pool) > keep) &&
           (release_idle_region(pool) || purge_cached_run(pool))) {
    }
    tn_trace_trimming(false);
}

static void destroy(tn_pool *pool)
{
    shrink_quarantine(pool, 0);
    tn_source *source = pool->source;
    uintptr_t base;
    size_t size;
    for (int heap = 0; heap < TN_HEAPS; heap++) {
        while (tn_heap_drop_any(&pool->heaps[heap], &base, &size)) {
            if (source->destroy) {
                tn_guard_show(base, size);
            } else {
                release_region(pool, base, size);
            }
        }
    }
    pool->source = NULL;
    if (source->destroy) {
        tn_unlock();
        source->destroy(source);
        tn_lock();
    }
}

/* Once a closed pool holds little, its file can also give back the ends of each gap: see `punch` in
 * file_source.c. */
static void allow_small_holes(tn_pool *pool)
{
    if (pool->source->is_file && pool->live <= TN_LITTLE_DATA &&
        !atomic_exchange(&((tn_file_source *)pool->source)->holds_little, true)) {
        tn_heap_recache_clean(&pool->heaps[TN_LARGE]);
        tn_heap_recache_clean(&pool->heaps[TN_SMALL]);
    }
}

/* The last holder of a closed pool releases its memory. */
void tn_pool_drop_hold(tn_pool *pool)
{
    if (pool->closed && pool->holds == 1 && pool->source) {
        allow_small_holes(pool);
        if (pool->blocks && tn_pool_cached(pool) > CLOSED_CACHE) {
            shrink(pool, 0);
        }
        if (!pool->blocks && pool->holds == 1) {
            destroy(pool);
        }
    }
    if (--pool->holds == 0 && !pool->source && !pool->owners) {
        LIST_REMOVE(&tn_pools, pool);
        free(pool);
    }
}

void tn_pool_close(tn_pool *pool)
{
    pool->holds++;
    pool->closed = true;
    tn_pool_drop_hold(pool);
}

void tn_pool_release(tn_pool *pool)
{
    pool->holds++;
    pool->owners--;
    tn_pool_drop_hold(pool);
}

void tn_trim_place(const tn_place *place)
{
    tn_pool *pool = tn_pools; /* never empty: the host's default pool is the last */
    for (pool->holds++; pool;) {
        if (pool->place == place && pool->source) {
            if (pool->source->trim) {
                tn_unlock();
                pool->source->trim(pool->source);
                tn_lock();
            }
            shrink_quarantine(pool, 0);
            /* An open workspace keeps its reserve. A thread may still be growing a closed one. */
            if (pool->closed ? pool->holds == 1 : !pool->is_workspace) {
                shrink(pool, 0);
                pool->cache_history = (tn_cache_history){0};
            }
        }
        tn_pool *next = pool->next;
        if (next) {
            next->holds++;
        }
        tn_pool_drop_hold(pool);
        pool = next;
    }
}

void tn_pool_fit_cache(tn_pool *pool, size_t headroom)
{
    if (tn_cache_is_excessive(pool->source, tn_pool_cached(pool), headroom, pool->live,
                              pool->peak)) {
        pool->holds++;
        shrink(pool, TN_CACHE_AFTER_EXCESS);
        tn_pool_drop_hold(pool);
    }
}

/* Allocating and freeing. */

int tn_pool_add_region(tn_pool *pool, int heap, size_t size)
{
    tn_source *source = pool->source;
    uintptr_t base;
    bool to_grow = pool->is_workspace;
    tn_unlock();
    int code = source->acquire(source, size, to_grow, &base);
    tn_lock();
    if (code) {
        return code;
    }
    tn_state state = to_grow ? TN_TAIL : source->purge ? TN_CLEAN : TN_CACHED;
    if (!tn_heap_add(&pool->heaps[heap], base, size, state)) {
        release_region(pool, base, size);
        return TN_NO_METADATA;
    }
    tn_guard_hide(base, pool->place->guarded ? size : 0);
    return 0;
}

static bool in_a_slab(const tn_pool *pool, size_t size)
{
    return size <= TN_LARGEST_SLOT && pool->has_slabs;
}

static size_t granule_of(const tn_pool *pool)
{
    return pool->source->is_file ? TN_HUGE_PAGE : pool->source->granule;
}

/* Large blocks get their own regions, since a shared one can waste a block's size at its end. */
static int heap_for(const tn_pool *pool, size_t padded)
{
    size_t shares_up_to = pool->source->is_file                  ? SHARED_FILE_REGION / 4
                          : pool->source->granule < TN_HUGE_PAGE ? TN_HUGE_PAGE / 8
                                                                 : TN_HUGE_PAGE;
    return pool->is_workspace || padded > shares_up_to ? TN_LARGE : TN_SMALL;
}

static size_t largest_shared_region(const tn_pool *pool)
{
    return pool->source->is_file ? SHARED_FILE_REGION : TN_HUGE_PAGE;
}

/* How much longer than a large block its region may be. Half of that must cover the rounding to
 * whole pages, or the block would not fit in the region that was added for it. */
static size_t slack_for(const tn_pool *pool, size_t size)
{
    size_t least = 2 * pool->source->granule;
    return !pool->source->limited ? size : size / 8 > least ? size / 8 : least;
}

/* The size of a region for an array that is growing to `size` bytes. Without the spare bytes,
 * growing an array in small steps would take quadratic time. */
static size_t size_with_spare(const tn_pool *pool, size_t size)
{
    return tn_round_up(size + slack_for(pool, size) / 2, granule_of(pool));
}

int tn_pool_grow(tn_pool *pool, size_t size, bool to_grow)
{
    size_t padded = tn_pool_padded(pool, size);
    int heap = in_a_slab(pool, size) ? TN_SLABS : heap_for(pool, padded), code = TN_NO_FIT;
    size_t minimum = tn_round_up(padded, heap == TN_LARGE ? granule_of(pool) : TN_HUGE_PAGE);
    /* Shared regions double in size, so that a pool that holds little also reserves little. */
    size_t wanted = heap != TN_LARGE ? tn_min(pool->heaps[heap].size, largest_shared_region(pool))
                    : to_grow        ? size_with_spare(pool, padded)
                                     : minimum;
    pool->holds++;
    if (wanted > minimum) {
        code = tn_pool_add_region(pool, heap, wanted);
    }
    /* With no spare bytes, each step would copy the array while the room holds two of it. */
    if (code == TN_OVER_LIMIT && heap == TN_LARGE) {
        minimum = tn_round_up(padded + padded / 16, granule_of(pool));
    }
    code = code ? tn_pool_add_region(pool, heap, minimum) : 0;
    tn_pool_drop_hold(pool);
    return code;
}

bool tn_pool_remap(tn_block *block, size_t size)
{
    tn_pool *pool = block->pool;
    tn_region *region = block->region;
    bool possible = pool == pool->place->pool && pool->source == &tn_host_source &&
                    !pool->place->gap && region->heap == &pool->heaps[TN_LARGE] &&
                    block == &region->first && region->allocated == 1 && size > region->size;
    size_t new_size = size_with_spare(pool, size);
    /* A copy into cached memory is much faster than faulting in new pages. */
    bool can_reuse = possible && size < TN_MALLOC_MMAP_THRESHOLD &&
                     tn_heap_fits_cached(region->heap, size, size + slack_for(pool, size));
    uintptr_t base =
        possible && !can_reuse ? tn_host_remap(block->address, region->size, new_size) : 0;
    if (base) {
        tn_index_remove(pool->place->index, block);
        tn_heap_relocate(region, base, new_size);
        tn_index_add(pool->place->index, block);
        pool->grew = true;
    }
    return base != 0;
}

static tn_block *alloc_block(tn_pool *pool, int heap, size_t size, size_t *dirty)
{
    size_t largest_region = pool->is_workspace ? TN_MAX_SIZE
                            : heap == TN_LARGE ? size + slack_for(pool, size)
                                               : largest_shared_region(pool);
    tn_block *block = tn_heap_alloc(&pool->heaps[heap], size, largest_region, dirty);
    if (block) {
        size_t fresh = block->size - *dirty;
        tn_cache_note_miss(&pool->cache_history, fresh);
        pool->grew |= fresh != 0;
        block->entry.account = NULL;
        block->pool = pool;
        block->slab = NULL;
        tn_index_add(pool->place->index, block);
    }
    return block;
}

static int open_slab(tn_pool *pool, size_t size)
{
    size_t dirty;
    tn_block *block = alloc_block(pool, TN_SLABS, TN_SLAB_SIZE, &dirty);
    if (block && !tn_slab_open(&pool->slabs, block, size)) {
        tn_index_remove(pool->place->index, block);
        tn_heap_free(block, TN_CACHED);
        return TN_NO_METADATA;
    }
    return block ? 0 : TN_NO_FIT;
}

int tn_pool_alloc(tn_pool *pool, size_t size, bool to_grow, tn_allocation *allocation,
                  size_t *dirty)
{
    if (in_a_slab(pool, size)) {
        tn_slab **open = tn_slabs_for(&pool->slabs, size);
        int code = *open ? 0 : open_slab(pool, size);
        if (!code) {
            allocation->block = (*open)->block;
            allocation->entry = tn_slab_alloc(&pool->slabs, *open, &allocation->address);
            *dirty = size;
        }
        return code;
    }
    size_t padded = tn_pool_padded(pool, size);
    int heap = heap_for(pool, padded);
    /* In a shared region, another block may take the space above this one. */
    bool needs_spare = to_grow && heap == TN_SMALL && pool->source->is_file && !pool->place->gap;
    tn_block *block =
        needs_spare ? alloc_block(pool, heap, tn_pool_padded(pool, size + size / 2), dirty) : NULL;
    block = block ? block : alloc_block(pool, heap, padded, dirty);
    if (!block) {
        return TN_NO_FIT;
    }
    *allocation = (tn_allocation){block, &block->entry, block->address + pool->place->gap};
    return 0;
}

/* Nothing will reuse a block of a retired region, so its pages are released at once. Unlocks. */
static void free_retired(tn_pool *pool, tn_block *block)
{
    tn_region *region = block->region;
    pool->holds++;
    tn_unlock();
    pool->source->abandon(pool->source, block->address, block->size);
    tn_lock();
    tn_heap_free(block, TN_CACHED);
    uintptr_t base;
    size_t size;
    if (!region->allocated && tn_heap_drop_idle(region->heap, &base, &size)) {
        release_region(pool, base, size);
    }
    tn_pool_drop_hold(pool);
}

void tn_pool_free(const tn_allocation *allocation)
{
    tn_block *block = allocation->block;
    tn_pool *pool = block->pool;
    if (!block->slab) {
        tn_index_remove(pool->place->index, block);
        bool quarantined = pool->place->guarded && quarantine_block(pool, block);
        if (block->region->retired) {
            free_retired(pool, block);
            return;
        }
        if (!quarantined) {
            tn_heap_free(block, TN_CACHED);
        }
    } else if (tn_slab_free(&pool->slabs, block->slab, allocation->entry)) {
        close_slab(pool, block->slab);
    }

    size_t cached = tn_pool_cached(pool),
           limit = tn_cache_limit(&pool->cache_history, pool->source);
    if (pool->closed || (!pool->is_workspace && cached > limit)) {
        pool->holds++;
        if (!pool->closed) {
            shrink(pool, tn_cache_plan_eviction(&pool->cache_history, cached, limit));
        }
        tn_pool_drop_hold(pool);
    }
}
