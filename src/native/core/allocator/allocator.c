#include "allocator/allocator.h"

#include "allocator/file_source.h"
#include "allocator/guard.h"
#include "allocator/inspect.h"
#include "allocator/recent.h"
#include "allocator/tracer.h"
#include "allocator/workspace.h"
#include "common/faults.h"
#include "os/host_source.h"
#include "os/lock.h"
#include "os/malloc_trim.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* From this size, discarding pages is faster than writing zeros, and keeps np.zeros lazy. */
#define PURGE_TO_ZERO_THRESHOLD ((size_t)4 << 20)

/* The old block of a reallocation is charged to this account while it is copied. The account
 * belongs to no place. */
static tn_account moving = {.references = 1};

/* Callers of the static functions hold the lock. */

/* Finds an allocation that is to be freed or resized, and takes it off the fast path. Its record,
 * if it has one, saves two searches of the index. */
static inline tn_allocation take(const tn_place *place, uintptr_t address)
{
    tn_allocation recent = tn_recent_forget(address);
    if (recent.block && recent.block->pool->place == place) {
        return recent;
    }
    tn_block *block = tn_index_find(place->index, address - place->gap);
    if (block && !block->slab) {
        return (tn_allocation){block, &block->entry, address};
    }
    block = block ? block : tn_index_find(place->index, address & ~(TN_SLAB_SIZE - 1));
    tn_entry *entry = block && block->slab ? tn_slab_find(block->slab, address) : NULL;
    if (!entry) {
        fprintf(stderr, "tenure: %p was freed twice, or never allocated here\n", (void *)address);
        abort();
    }
    return (tn_allocation){block, entry, address};
}

/* Memory that spilled or is in a file belongs to another place, so it does not count against the
 * budgets of the place that requested it. */
static tn_account *charged_account(tn_account *account, const tn_pool *pool)
{
    return pool->place == account->place ? account : pool->place->root;
}

static inline void charge(const tn_allocation *allocation, tn_account *account, size_t size,
                          uint16_t site)
{
    tn_pool *pool = allocation->block->pool;
    tn_entry entry = {account, size, site};
    *allocation->entry = entry;
    tn_ledger_charge(entry);
    pool->blocks++;
    pool->live += size;
    pool->peak = pool->live > pool->peak ? pool->live : pool->peak;
    if (tn_tracing()) {
        tn_trace(TN_CHARGED, allocation);
    }
}

static inline void credit(const tn_allocation *allocation)
{
    if (tn_tracing()) {
        tn_trace(TN_CREDITED, allocation);
    }
    allocation->block->pool->blocks--;
    allocation->block->pool->live -= allocation->entry->size;
    tn_ledger_credit(*allocation->entry);
}

/* Returns the bytes that went back to the host's default pool. Unlocks. */
static size_t release(const tn_place *place, uintptr_t address)
{
    tn_allocation allocation = take(place, address);
    const tn_pool *pool = allocation.block->pool;
    size_t size =
        pool->source == &tn_host_source && !pool->is_workspace ? allocation.entry->size : 0;
    credit(&allocation);
    tn_pool_free(&allocation);
    return size;
}

/* Carries out one deferred free, which `pop` finds. Returns false if there is none. Unlocks. */
static inline bool flush_one(uintptr_t (*pop)(const tn_place **place))
{
    const tn_place *place;
    uintptr_t address = pop(&place);
    if (address) {
        release(place, address);
    }
    return address != 0;
}

void tn_flush_frees(void)
{
    while (flush_one(tn_recent_gather)) {
    }
}

/* It forgets again after each free, since other threads can allocate while that unlocks. */
void tn_reset_recent(void)
{
    do {
        tn_recent_forget_all();
    } while (flush_one(tn_recent_gather));
}

/* Runs before each request. */
static inline void begin_request(void)
{
    if (tn_tracing()) {
        tn_trace_tick();
    }
}

/* Changes the account and the size of a live allocation. The old size and the new one are never
 * counted at the same time. */
static void recharge(const tn_allocation *allocation, tn_account *account, size_t size)
{
    uint16_t site = allocation->entry->site;
    account->references++;
    credit(allocation);
    charge(allocation, account, size, site);
    tn_ledger_release(account);
}

static tn_pool *nearest_workspace(const tn_account *account)
{
    while (account && !(account->workspace && !account->workspace->closed)) {
        account = account->parent;
    }
    return account ? account->workspace : NULL;
}

static tn_pool *spill_of(const tn_account *account)
{
    return account->spill && !account->spill->closed ? account->spill : NULL;
}

static tn_pool *nearest_spill(const tn_account *account)
{
    while (account && !spill_of(account)) {
        account = account->parent;
    }
    return account ? account->spill : NULL;
}

/* Makes the ledger exact enough to decide a request. Once threads have spread out, it leaves them
 * the deferred frees that can change nothing: below every peak, a request is below every limit too.
 * In a workspace, they would change where the array goes. Unlocks. */
static inline void settle(const tn_request *request)
{
    while ((!tn_recent_is_spread() || nearest_workspace(request->account) ||
            tn_ledger_raises_peak(request->account, request->size)) &&
           flush_one(tn_recent_pop)) {
    }
}

/* What is known about a request after its attempts so far. */
typedef struct {
    bool growing, workspace_full, trimmed, source_failed;
} attempts;

/* Returns the pool that should serve a request now. If a budget forbids it, returns NULL and fills
 * in `failure`. */
static inline tn_pool *choose_pool(tn_account *account, const tn_request *request,
                                   const tn_entry *replaces, attempts so_far, tn_failure *failure)
{
    tn_pool *pool = so_far.workspace_full ? NULL : nearest_workspace(account);
    pool = pool ? pool : request->pool ? request->pool : account->place->pool;
    size_t size = request->size;
    const tn_account *over = tn_ledger_exceeded(charged_account(account, pool), size, replaces);
    if (over && !spill_of(over)) {
        *failure = (tn_failure){size, TN_OVER_BUDGET, over->id, over->place, 0, size > over->limit};
        return NULL;
    }
    return over ? over->spill : so_far.source_failed ? nearest_spill(account) : pool;
}

/* Handles a pool that could not serve a request. It first grows the pool, then trims the caches,
 * and then turns to another pool. Returns false once nothing is left to try. Unlocks. */
static bool recover(tn_pool *pool, const tn_request *request, int code, attempts *so_far,
                    tn_failure *failure)
{
    const tn_workspace workspace = pool->workspace;
    bool possible = request->size <= TN_MAX_SIZE;
    *failure = (tn_failure){request->size, TN_SOURCE_FAILED, pool->id, pool->place, 0, !possible};
    if (!possible) {
        return false;
    }
    if (code == TN_NO_FIT && !pool->is_workspace) {
        code = tn_pool_grow(pool, request->size, so_far->growing);
    } else if (code == TN_NO_FIT && tn_workspace_admits(pool, request->size)) {
        code = tn_workspace_grow(pool, request->size);
    }

    if (code == TN_NO_FIT) {
        failure->cause = TN_WORKSPACE_FULL;
        failure->permanent = request->size > workspace.size;
        so_far->workspace_full = true;
        return workspace.overflow == TN_USE_POOL;
    }
    failure->code = code;
    if (code && code != TN_OVER_LIMIT && !so_far->trimmed) { /* the limit trims if that helps */
        tn_trim_place(failure->place);
        so_far->trimmed = true;
    } else if (code && failure->place == request->account->place) {
        so_far->source_failed = true;
        so_far->trimmed = false; /* the disk has a cache of its own */
    } else if (code) {
        return false;
    }
    return true;
}

/* The cache counts against a budget, so it may have to shrink whenever a pool uses new memory. In
 * guard mode it does not, because freed blocks are kept there to catch bugs. Unlocks. */
static inline void fit_cache(const tn_request *request, tn_pool *served)
{
    if (served->grew) {
        served->grew = false;
        const tn_place *place = request->account->place;
        if (served->place == place && !place->gap) {
            tn_pool_fit_cache(request->pool ? request->pool : place->pool,
                              tn_ledger_headroom(request->account));
        }
    }
}

/* Charges the ledger only once the memory is allocated, so a failed request does not even raise a
 * peak. Each attempt looks up the account again, since a context can end while the lock is
 * released. */
static inline bool serve(const tn_request *request, const tn_allocation *replaces,
                         tn_allocation *allocation, size_t *dirty, tn_failure *failure)
{
    for (attempts so_far = {.growing = replaces && request->size > replaces->entry->size};;) {
        settle(request);
        tn_account *account = tn_ledger_active(request->account);
        tn_pool *pool =
            choose_pool(account, request, replaces ? replaces->entry : NULL, so_far, failure);
        if (!pool) {
            return false;
        }
        bool admitted = request->size <= TN_MAX_SIZE && tn_workspace_admits(pool, request->size);
        int code = admitted ? tn_pool_alloc(pool, request->size, so_far.growing, allocation, dirty)
                            : TN_NO_FIT;
        if (code) {
            if (!flush_one(tn_recent_pop) && !recover(pool, request, code, &so_far, failure)) {
                return false;
            }
            continue;
        }
        if (replaces) {
            recharge(replaces, &moving, replaces->entry->size);
        }
        charge(allocation, charged_account(account, pool), request->size, request->site);
        if (tn_tracing() && pool->place != account->place && !pool->is_workspace) {
            tn_trace(TN_SPILLED, allocation);
        }
        if (pool->place->guarded) {
            tn_guard_arm(allocation->block, request->zeroed);
            tn_check_periodically(pool->place);
        }
        fit_cache(request, pool);
        return true;
    }
}

/* Whether the fast path may reuse this allocation. It must be host memory from the account's usual
 * pool, and must need no canary. A large array is worth keeping from the pool only to spare threads
 * the lock. */
static bool is_reusable(const tn_request *request, const tn_pool *pool)
{
    const tn_pool *usual = nearest_workspace(tn_ledger_active(request->account));
    bool small = request->size < tn_site_threshold(request->account);
    return (small ||
            (!usual && request->size < PURGE_TO_ZERO_THRESHOLD && tn_recent_is_spread())) &&
           pool->source == &tn_host_source && pool == (usual ? usual : pool->place->pool) &&
           !pool->place->gap && !tn_injecting_faults() && !tn_tracing();
}

static bool inject_failure(const tn_request *request, tn_failure *failure)
{
    bool injected = tn_should_inject_fault();
    if (injected) {
        *failure = (tn_failure){request->size, TN_INJECTED, 0, request->account->place, 0, true};
    }
    return injected;
}

uintptr_t tn_allocate(const tn_request *request, tn_failure *failure)
{
    if (inject_failure(request, failure)) {
        return 0;
    }
    tn_allocation allocation;
    size_t dirty;
    tn_lock();
    begin_request();
    bool served = serve(request, NULL, &allocation, &dirty, failure);
    if (served && request->may_recur && is_reusable(request, allocation.block->pool)) {
        tn_recent_add(&allocation, request->account);
    }
    tn_unlock();
    if (!served) {
        return 0;
    }
    if (request->served) {
        *request->served = allocation.block->pool;
    }
    if (request->zeroed) {
        const tn_pool *pool = allocation.block->pool;
        dirty = dirty < request->size ? dirty : request->size;
        /* A workspace exists to keep its pages, so it is never purged. */
        if (dirty >= PURGE_TO_ZERO_THRESHOLD && pool->source->purge && !pool->is_workspace) {
            pool->source->purge(pool->source, allocation.address, dirty);
        } else if (dirty >= PURGE_TO_ZERO_THRESHOLD && pool->source->is_file) {
            tn_file_zero(allocation.address, dirty);
        } else {
            memset((void *)allocation.address, 0, dirty);
        }
    }
    return allocation.address;
}

/* Grows a block in place. The last block of a workspace can grow with its region. Unlocks. */
static bool grow_block(const tn_allocation *old, size_t size)
{
    tn_block *block = old->block;
    tn_pool *pool = block->pool;
    size_t padded = tn_pool_padded(pool, size);
    if (block->slab || pool->closed) {
        return false;
    }
    if (tn_heap_grow_block(block, padded)) {
        return true;
    }
    bool last = block->region == block->region->heap->growing &&
                (!block->above || block->above->state == TN_TAIL);
    return last && tn_workspace_grow(pool, padded - block->size) == 0 && !pool->closed &&
           tn_heap_grow_block(block, padded);
}

/* Unlocks. */
static bool may_recharge(const tn_request *request, const tn_allocation *old)
{
    settle(request);
    tn_account *account = charged_account(tn_ledger_active(request->account), old->block->pool);
    return request->size <= TN_MAX_SIZE && !tn_ledger_exceeded(account, request->size, old->entry);
}

/* An array that shrinks to less than half is moved, so that it does not hold on to a large region.
 * Guard mode always moves it, to catch code that keeps the old address. Unlocks. */
static bool resize_in_place(const tn_request *request, const tn_allocation *old, bool last_resort)
{
    tn_block *block = old->block;
    tn_pool *pool = block->pool;
    size_t capacity = block->slab ? block->slab->width : block->size;
    bool would_move = request->size < capacity / 2 && !pool->is_workspace && !last_resort;
    if (pool->place->gap || would_move || !may_recharge(request, old) ||
        (request->size > capacity &&
         !(grow_block(old, request->size) && may_recharge(request, old)))) {
        return false;
    }
    if (pool->is_workspace) {
        tn_heap_shrink_block(block, tn_pool_padded(pool, request->size));
    }
    recharge(old, charged_account(tn_ledger_active(request->account), pool), request->size);
    pool->grew |= request->size > capacity;
    fit_cache(request, pool);
    return true;
}

/* Grows an array without a copy, so that it never needs memory for both sizes. Returns the new
 * address, or 0. Unlocks. */
static uintptr_t grow_by_remapping(const tn_request *request, const tn_allocation *old)
{
    tn_block *block = old->block;
    tn_pool *pool = block->pool;
    if (!may_recharge(request, old) || nearest_workspace(request->account) ||
        !tn_pool_remap(block, request->size)) {
        return 0;
    }
    recharge(old, tn_ledger_active(request->account), request->size);
    fit_cache(request, pool);
    return block->address;
}

uintptr_t tn_reallocate(const tn_request *request, uintptr_t address, tn_failure *failure)
{
    if (inject_failure(request, failure)) {
        return 0;
    }
    tn_lock();
    begin_request();
    tn_allocation old = take(request->account->place, address), new;
    uintptr_t resized =
        resize_in_place(request, &old, false) ? address : grow_by_remapping(request, &old);
    if (resized) {
        tn_unlock();
        return resized;
    }
    size_t size = old.entry->size, dirty;
    tn_request moved = {
        .account = request->account, .size = request->size, .site = old.entry->site};
    bool served = serve(&moved, &old, &new, &dirty, failure);
    bool stayed = !served && resize_in_place(request, &old, true);
    tn_unlock();
    if (!served) {
        return stayed ? address : 0;
    }
    memcpy((void *)new.address, (void *)address, size < request->size ? size : request->size);
    tn_free(request->account->place, address);
    return new.address;
}

void tn_free(const tn_place *place, uintptr_t address)
{
    tn_lock();
    bool flush = !tn_recent_is_spread() || tn_recent_must_flush(address);
    while (flush && flush_one(tn_recent_pop)) {
    }
    begin_request();
    size_t size = release(place, address);
    tn_unlock();
    if (size >= TN_MALLOC_MMAP_THRESHOLD) {
        tn_trim_malloc_after(size);
    }
}
