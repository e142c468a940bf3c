#include "allocator/workspace.h"

#include "allocator/guard.h"
#include "common/faults.h"
#include "os/lock.h"
#include "os/process.h"

#include <errno.h>
#include <stdlib.h>

/* A learnt size is the peak of live bytes plus an eighth, for a result that lives until the next
 * cycle. Rounding adds at most 1/32, so the size is less than 1.17 times the peak. */
#define HEADROOM_SHARE 8
#define STEP_SHARE 32

#define SMALL_AREA_SHARE 32
#define MIN_SMALL_AREA ((size_t)256)

/* A processor delays a load behind a recent store whose address is equal modulo this. */
#define ALIASING_PERIOD ((size_t)4096)

static size_t round_to_step(const tn_pool *pool, size_t size)
{
    size_t step = pool->source->alignment;
    while (step < TN_HUGE_PAGE && step * 2 * STEP_SHARE <= size) {
        step *= 2;
    }
    return tn_round_up(size, step);
}

/* Returns EEXIST if the region cannot be extended in place. */
static int extend(tn_pool *pool, size_t more)
{
    tn_source *source = pool->source;
    tn_heap *heap = &pool->heaps[TN_LARGE];
    if (!heap->growing || !source->extend) {
        return EEXIST;
    }
    tn_block *spare = tn_malloc(sizeof *spare);
    if (!spare) {
        return TN_NO_METADATA;
    }
    uintptr_t base = heap->growing->first.address;
    size_t size = heap->growing->size, new_size = round_to_step(pool, size + more);
    tn_unlock();
    int code = source->extend(source, base, size, new_size);
    tn_lock();
    if (code || !heap->growing) { /* a fork in another thread can retire the region */
        free(spare);
        return code ? code : EEXIST;
    }
    tn_heap_extend(heap, new_size - size, spare);
    tn_guard_hide(base + size, pool->place->guarded ? new_size - size : 0);
    return 0;
}

static int add_space(tn_pool *pool, size_t padded)
{
    const tn_heap *heap = &pool->heaps[TN_LARGE];
    int code = extend(pool, padded - tn_heap_tail(heap));
    if (code != EEXIST) {
        return code;
    }
    /* Each further region is at least a quarter of the total, so that there are few of them. */
    size_t minimum = heap->growing ? round_to_step(pool, heap->size / 4) : pool->workspace.size;
    return tn_pool_add_region(pool, TN_LARGE,
                              padded > minimum ? round_to_step(pool, padded) : minimum);
}

/* The large arrays that a cycle reads from outside start at or just after the start of a page. So
 * the small area ends half a page from there, which makes a simple ufunc a few percent faster. */
static size_t small_area_for(size_t padded, size_t alignment)
{
    size_t size = padded / SMALL_AREA_SHARE;
    if (size >= ALIASING_PERIOD) {
        size = size - size % ALIASING_PERIOD + ALIASING_PERIOD / 2;
    }
    return tn_round_up(size, alignment);
}

/* A tiny array, such as the one that NumPy makes for the 2 in `a * 2`, must not take the start of a
 * gap that a large array would exactly fill. So the first large request sets aside a small area for
 * tiny arrays, with a fence that stops it from merging with the rest. */
static int add_space_and_small_area(tn_pool *pool, size_t padded)
{
    tn_heap *heap = &pool->heaps[TN_LARGE];
    size_t fence = pool->source->alignment, small_area = small_area_for(padded, fence);
    bool wanted = !pool->workspace.sized && pool->source->extend && !pool->source->persistent &&
                  small_area >= MIN_SMALL_AREA && small_area > heap->size;
    int code = add_space(pool, wanted ? padded + small_area + fence : padded);
    if (wanted && !code) {
        tn_heap_fence(heap, small_area, fence);
    }
    if (pool->workspace.overflow == TN_GROW && heap->size > pool->workspace.size) {
        pool->workspace.size = heap->size;
    }
    return code;
}

/* Runs `step`. If another thread is already growing the workspace, it waits briefly instead, since
 * that thread may add enough for both. */
static int grow_exclusively(tn_pool *pool, int (*step)(tn_pool *pool, size_t size), size_t size)
{
    int code = 0;
    pool->holds++;
    if (pool->workspace.growing) {
        tn_unlock();
        tn_sleep_ns(100000);
        tn_lock();
    } else {
        pool->workspace.growing = true;
        code = step(pool, size);
        pool->workspace.growing = false;
    }
    tn_pool_drop_hold(pool);
    return code;
}

int tn_workspace_grow(tn_pool *pool, size_t size)
{
    const tn_workspace *own = &pool->workspace;
    size_t padded = tn_pool_padded(pool, size);
    /* After a fork, a file workspace may have to start again, with no region that it can use. */
    bool first = !pool->heaps[TN_LARGE].growing && padded <= own->size;
    bool may_grow = !own->sized || own->overflow == TN_GROW || first || pool->place->gap;
    return may_grow ? grow_exclusively(pool, add_space_and_small_area, padded) : TN_NO_FIT;
}

int tn_workspace_set_size(tn_pool *pool, size_t size)
{
    if (size > TN_MAX_SIZE) {
        return TN_NO_FIT;
    }
    pool->workspace.size = tn_round_up(size, pool->source->alignment);
    pool->workspace.sized = true;
    int code = size ? grow_exclusively(pool, add_space, pool->workspace.size) : 0;
    return code == TN_OVER_LIMIT ? 0 : code; /* its requests spill until there is room for it */
}

void tn_workspace_learn(tn_pool *pool)
{
    const tn_heap *heap = &pool->heaps[TN_LARGE];
    if (pool->workspace.sized || pool->closed || !heap->size) {
        return;
    }
    size_t wanted = round_to_step(pool, pool->peak + pool->peak / HEADROOM_SHARE);
    if (wanted > heap->size) {
        (void)grow_exclusively(pool, extend,
                               wanted - heap->size); /* the extra eighth is optional */
    }
    pool->workspace.size = pool->place->gap ? wanted : heap->size;
    pool->workspace.sized = true;
}
