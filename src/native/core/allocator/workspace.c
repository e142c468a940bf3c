#include "allocator/workspace.h"

#include "allocator/guard.h"
#include "common/faults.h"
#include "os/lock.h"
#include "os/process.h"

#include <errno.h>
#include <stdlib.h>

/* A learnt size has an eighth over the live peak, for a result that stays until the next cycle.
 * With steps of 1/32 at most, that is under 1.17 times the peak. */
#define HEADROOM_SHARE 8
#define STEP_SHARE 32

#define GUTTER_SHARE 32
#define LEAST_GUTTER ((size_t)256)

static size_t round_to_step(const tn_pool *pool, size_t size)
{
    size_t step = pool->source->alignment;
    while (step < TN_HUGE_PAGE && step * 2 * STEP_SHARE <= size) {
        step *= 2;
    }
    return tn_round_up(size, step);
}

/* EEXIST if the region cannot be made longer where it is. */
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

static int make_room(tn_pool *pool, size_t padded)
{
    const tn_heap *heap = &pool->heaps[TN_LARGE];
    int code = extend(pool, padded - tn_heap_tail(heap));
    if (code != EEXIST) {
        return code;
    }
    /* Each further region is a share of the whole, so that there are few. */
    size_t least = heap->growing ? round_to_step(pool, heap->size / 4) : pool->workspace.size;
    return tn_pool_add_region(pool, TN_LARGE, padded > least ? round_to_step(pool, padded) : least);
}

/* A tiny array, such as NumPy makes of the 2 in `a * 2`, must not take the start of a gap that a
 * large one would just fill. So the first large request leaves them a gutter, behind a fence. */
static int make_room_and_gutter(tn_pool *pool, size_t padded)
{
    tn_heap *heap = &pool->heaps[TN_LARGE];
    size_t fence = pool->source->alignment, gutter = tn_round_up(padded / GUTTER_SHARE, fence);
    bool wanted = !pool->workspace.sized && pool->source->extend && !pool->source->persistent &&
                  gutter >= LEAST_GUTTER && gutter > heap->size;
    int code = make_room(pool, wanted ? padded + gutter + fence : padded);
    if (wanted && !code) {
        tn_heap_fence(heap, gutter, fence);
    }
    if (pool->workspace.overflow == TN_GROW && heap->size > pool->workspace.size) {
        pool->workspace.size = heap->size;
    }
    return code;
}

/* Runs `step` unless another thread is growing the workspace, whose result may serve both. */
static int grow_alone(tn_pool *pool, int (*step)(tn_pool *pool, size_t size), size_t size)
{
    int code = 0;
    pool->visitors++;
    if (pool->workspace.growing) {
        tn_unlock();
        tn_sleep_ns(100000);
        tn_lock();
    } else {
        pool->workspace.growing = true;
        code = step(pool, size);
        pool->workspace.growing = false;
    }
    tn_pool_leave(pool);
    return code;
}

int tn_workspace_supply(tn_pool *pool, size_t size)
{
    const tn_workspace *own = &pool->workspace;
    size_t padded = tn_pool_padded(pool, size);
    /* After a fork, a file workspace may have to start again, with no region that it can use. */
    bool first = !pool->heaps[TN_LARGE].growing && padded <= own->size;
    bool may_grow = !own->sized || own->overflow == TN_GROW || first || pool->place->gap;
    return may_grow ? grow_alone(pool, make_room_and_gutter, padded) : TN_NO_ROOM;
}

int tn_workspace_set_size(tn_pool *pool, size_t size)
{
    if (size > TN_MAX_SIZE) {
        return TN_NO_ROOM;
    }
    pool->workspace.size = tn_round_up(size, pool->source->alignment);
    pool->workspace.sized = true;
    return size ? grow_alone(pool, make_room, pool->workspace.size) : 0;
}

void tn_workspace_learn(tn_pool *pool)
{
    const tn_heap *heap = &pool->heaps[TN_LARGE];
    if (pool->workspace.sized || pool->closed || !heap->size) {
        return;
    }
    size_t wanted = round_to_step(pool, pool->peak + pool->peak / HEADROOM_SHARE);
    if (wanted > heap->size) {
        (void)grow_alone(pool, extend, wanted - heap->size); /* it can do without */
    }
    pool->workspace.size = pool->place->gap ? wanted : heap->size;
    pool->workspace.sized = true;
}
