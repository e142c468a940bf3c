#include "allocator/allocator.h"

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

/* From this size, dropping pages beats writing zeros, and keeps np.zeros lazy. */
#define PURGE_TO_ZERO_FROM ((size_t)4 << 20)

/* Holds the old block of a reallocation while it is copied. It is in no place's ledger. */
static tn_account moving = {.references = 1};

static tn_recent recent;

/* Callers of the static functions hold the lock. */

static inline tn_spot find(const tn_place *place, uintptr_t address)
{
    tn_block *block = tn_index_find(place->index, address - place->gap);
    if (block && !block->slab) {
        return (tn_spot){block, &block->entry, address};
    }
    block = block ? block : tn_index_find(place->index, address & ~(TN_SLAB_SIZE - 1));
    tn_entry *entry = block && block->slab ? tn_slab_find(block->slab, address) : NULL;
    if (!entry) {
        fprintf(stderr, "tenure: %p was freed twice, or never allocated here\n", (void *)address);
        abort();
    }
    return (tn_spot){block, entry, address};
}

/* Memory that spilled, or is in a file, is not the asking place's, so none of that place's budgets
 * counts it. */
static tn_account *payer(tn_account *account, const tn_pool *pool)
{
    return pool->place == account->place ? account : pool->place->root;
}

static inline void enter(const tn_spot *spot, tn_account *account, size_t size, uint16_t site)
{
    tn_pool *pool = spot->block->pool;
    tn_entry entry = {account, size, site};
    *spot->entry = entry;
    tn_ledger_charge(entry);
    pool->blocks++;
    pool->live += size;
    pool->peak = pool->live > pool->peak ? pool->live : pool->peak;
    if (tn_tracing()) {
        tn_trace(TN_CHARGED, pool->place, entry);
    }
}

static inline void strike(const tn_spot *spot)
{
    if (tn_tracing()) {
        tn_trace(TN_CREDITED, spot->block->pool->place, *spot->entry);
    }
    spot->block->pool->blocks--;
    spot->block->pool->live -= spot->entry->size;
    tn_ledger_credit(*spot->entry);
}

/* Returns the bytes that went back to the host's default pool. Unlocks. */
static size_t release(const tn_place *place, uintptr_t address)
{
    tn_spot spot = find(place, address);
    const tn_pool *pool = spot.block->pool;
    size_t size = pool->source == &tn_host_source && !pool->is_workspace ? spot.entry->size : 0;
    strike(&spot);
    tn_pool_give(&spot);
    return size;
}

void tn_settle(void)
{
    while (recent.freed) {
        tn_recent_slot waiting = tn_recent_pop(&recent);
        release(waiting.place, waiting.address);
    }
}

/* Before each request. Unlocks. */
static inline void begin(void)
{
    tn_settle();
    if (tn_tracing()) {
        tn_trace_tick();
    }
}

void tn_routes_changed(void)
{
    tn_settle();
    recent.known = 0;
}

/* Changes what a live spot is charged. The old size and the new are never counted together. */
static void restate(const tn_spot *spot, tn_account *account, size_t size)
{
    uint16_t site = spot->entry->site;
    account->references++;
    strike(spot);
    enter(spot, account, size, site);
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

/* What a request has met so far. */
typedef struct {
    bool growing, workspace_full, trimmed, system_refused;
} history;

/* The pool that should serve a request now, or NULL with the reason. */
static inline tn_pool *choose(tn_account *account, const tn_request *ask, const tn_entry *replaces,
                              history met, tn_failure *why)
{
    tn_pool *pool = met.workspace_full ? NULL : nearest_workspace(account);
    pool = pool ? pool : ask->pool ? ask->pool : account->place->pool;
    size_t size = ask->size;
    const tn_account *over = tn_ledger_exceeded(payer(account, pool), size, replaces);
    if (over && !spill_of(over)) {
        *why = (tn_failure){size, TN_OVER_BUDGET, over->id, over->place, 0, size > over->limit};
        return NULL;
    }
    return over ? over->spill : met.system_refused ? nearest_spill(account) : pool;
}

/* Deals with a pool that could not serve a request: by asking its source, then by trimming, then by
 * turning to another pool. False once nothing is left to try. Unlocks. */
static bool relieve(tn_pool *pool, const tn_request *ask, int code, history *met, tn_failure *why)
{
    const tn_workspace workspace = pool->workspace;
    bool possible = ask->size <= TN_MAX_SIZE;
    *why = (tn_failure){ask->size, TN_SOURCE_FAILED, pool->id, pool->place, 0, !possible};
    if (!possible) {
        return false;
    }
    if (code == TN_NO_ROOM && !pool->is_workspace) {
        code = tn_pool_supply(pool, ask->size, met->growing);
    } else if (code == TN_NO_ROOM && tn_workspace_admits(pool, ask->size)) {
        code = tn_workspace_supply(pool, ask->size);
    }

    if (code == TN_NO_ROOM) {
        why->cause = TN_WORKSPACE_FULL;
        why->hopeless = ask->size > workspace.size;
        met->workspace_full = true;
        return workspace.overflow == TN_USE_POOL;
    }
    why->code = code;
    if (code && !met->trimmed) {
        tn_trim_place(why->place);
        met->trimmed = true;
    } else if (code && why->place == ask->account->place) {
        met->system_refused = true;
        met->trimmed = false; /* the disk has a cache of its own */
    } else if (code) {
        return false;
    }
    return true;
}

/* The cache counts against a budget, and gives way whenever a pool takes new memory. Guard mode's
 * cache is there to catch faults. Unlocks. */
static inline void fit_cache(const tn_request *ask, tn_pool *served)
{
    if (served->grew) {
        served->grew = false;
        const tn_place *place = ask->account->place;
        if (served->place == place && !place->gap) {
            tn_pool_fit_cache(ask->pool ? ask->pool : place->pool, tn_ledger_room(ask->account));
        }
    }
}

/* The ledger changes only once the memory is in hand, so a failed request leaves no trace in it,
 * not even in a peak. Each turn starts afresh, since blocks can end while the lock is let go. */
static inline bool serve(const tn_request *ask, const tn_spot *replaces, tn_spot *spot,
                         size_t *dirty, tn_failure *why)
{
    for (history met = {.growing = replaces && ask->size > replaces->entry->size};;) {
        tn_account *account = tn_ledger_in_force(ask->account);
        tn_pool *pool = choose(account, ask, replaces ? replaces->entry : NULL, met, why);
        if (!pool) {
            return false;
        }
        bool admitted = ask->size <= TN_MAX_SIZE && tn_workspace_admits(pool, ask->size);
        int code = admitted ? tn_pool_take(pool, ask->size, spot, dirty) : TN_NO_ROOM;
        if (code) {
            if (!relieve(pool, ask, code, &met, why)) {
                return false;
            }
            continue;
        }
        if (replaces) {
            restate(replaces, &moving, replaces->entry->size);
        }
        enter(spot, payer(account, pool), ask->size, ask->site);
        if (tn_tracing() && pool->place != account->place && !pool->is_workspace) {
            tn_trace(TN_SPILLED, pool->place, *spot->entry);
        }
        if (pool->place->guarded) {
            tn_guard_arm(spot->block, ask->zeroed);
            tn_check_now_and_then(pool->place);
        }
        fit_cache(ask, pool);
        return true;
    }
}

/* Only what came from the host, by the usual route, and needs neither a line nor a canary. */
static bool can_be_taken_over(const tn_request *ask, const tn_pool *pool)
{
    const tn_pool *usual = nearest_workspace(tn_ledger_in_force(ask->account));
    return ask->size < ask->account->named_from && pool->source == &tn_host_source &&
           pool == (usual ? usual : pool->place->pool) && !pool->place->gap &&
           !tn_faults_planned() && !tn_tracing();
}

static bool refused_on_purpose(const tn_request *ask, tn_failure *why)
{
    bool due = tn_should_inject_fault();
    if (due) {
        *why = (tn_failure){ask->size, TN_ON_PURPOSE, 0, ask->account->place, 0, true};
    }
    return due;
}

uintptr_t tn_allocate_again(tn_account *account, size_t size)
{
    tn_lock();
    uintptr_t address = tn_recent_take(&recent, account, size);
    tn_unlock();
    return address;
}

uintptr_t tn_allocate(const tn_request *ask, tn_failure *why)
{
    if (refused_on_purpose(ask, why)) {
        return 0;
    }
    tn_spot spot;
    size_t dirty;
    tn_lock();
    begin();
    bool served = serve(ask, NULL, &spot, &dirty, why);
    if (served && can_be_taken_over(ask, spot.block->pool)) {
        tn_recent_add(&recent, spot.address, ask->account, ask->size);
    }
    tn_unlock();
    if (!served) {
        return 0;
    }
    if (ask->served) {
        *ask->served = spot.block->pool;
    }
    if (ask->zeroed) {
        const tn_pool *pool = spot.block->pool;
        dirty = dirty < ask->size ? dirty : ask->size;
        /* A workspace keeps its pages: that is what it is for. */
        if (dirty >= PURGE_TO_ZERO_FROM && pool->source->purge && !pool->is_workspace) {
            pool->source->purge(pool->source, spot.address, dirty);
        } else {
            memset((void *)spot.address, 0, dirty);
        }
    }
    return spot.address;
}

/* Unlocks. A workspace's last block grows with its region. */
static bool lengthen(const tn_spot *old, size_t size)
{
    tn_block *block = old->block;
    tn_pool *pool = block->pool;
    size_t padded = tn_pool_padded(pool, size);
    if (block->slab || pool->closed) {
        return false;
    }
    if (tn_heap_lengthen(block, padded)) {
        return true;
    }
    bool last = block->region == block->region->heap->growing &&
                (!block->above || block->above->state == TN_TAIL);
    return last && tn_workspace_supply(pool, padded - block->size) == 0 && !pool->closed &&
           tn_heap_lengthen(block, padded);
}

static bool may_restate(const tn_request *ask, const tn_spot *old)
{
    tn_account *account = payer(tn_ledger_in_force(ask->account), old->block->pool);
    return ask->size <= TN_MAX_SIZE && !tn_ledger_exceeded(account, ask->size, old->entry);
}

/* An array that has become much smaller would rather move, than pin a large region. Guard mode
 * always moves, to catch whoever keeps the old address. Unlocks. */
static bool resize_in_place(const tn_request *ask, const tn_spot *old, bool last_resort)
{
    tn_block *block = old->block;
    tn_pool *pool = block->pool;
    size_t room = block->slab ? block->slab->width : block->size;
    bool would_move = ask->size < room / 2 && !pool->is_workspace && !last_resort;
    if (pool->place->gap || would_move || !may_restate(ask, old) ||
        (ask->size > room && !(lengthen(old, ask->size) && may_restate(ask, old)))) {
        return false;
    }
    if (pool->is_workspace) {
        tn_heap_shorten(block, tn_pool_padded(pool, ask->size));
    }
    restate(old, payer(tn_ledger_in_force(ask->account), pool), ask->size);
    pool->grew |= ask->size > room;
    fit_cache(ask, pool);
    return true;
}

/* Grows an array with no copy, so that it never needs memory for both. 0 if it cannot. Unlocks. */
static uintptr_t grow_by_remapping(const tn_request *ask, const tn_spot *old)
{
    tn_block *block = old->block;
    tn_pool *pool = block->pool;
    tn_account *account = tn_ledger_in_force(ask->account);
    if (nearest_workspace(account) || !may_restate(ask, old) || !tn_pool_remap(block, ask->size)) {
        return 0;
    }
    restate(old, account, ask->size);
    fit_cache(ask, pool);
    return block->address;
}

uintptr_t tn_reallocate(const tn_request *ask, uintptr_t address, tn_failure *why)
{
    if (refused_on_purpose(ask, why)) {
        return 0;
    }
    tn_lock();
    begin();
    tn_recent_forget(&recent, address);
    tn_spot old = find(ask->account->place, address), new;
    uintptr_t resized = resize_in_place(ask, &old, false) ? address : grow_by_remapping(ask, &old);
    if (resized) {
        tn_unlock();
        return resized;
    }
    size_t size = old.entry->size, dirty;
    tn_request moved = {.account = ask->account, .size = ask->size, .site = old.entry->site};
    bool served = serve(&moved, &old, &new, &dirty, why);
    bool stayed = !served && resize_in_place(ask, &old, true);
    tn_unlock();
    if (!served) {
        return stayed ? address : 0;
    }
    memcpy((void *)new.address, (void *)address, size < ask->size ? size : ask->size);
    tn_free(ask->account->place, address);
    return new.address;
}

void tn_free(const tn_place *place, uintptr_t address)
{
    size_t size = 0;
    tn_lock();
    if (!tn_recent_give(&recent, place, address)) {
        begin();
        size = release(place, address);
    }
    tn_unlock();
    if (size >= TN_MALLOC_RETURNS_FROM) {
        tn_trim_malloc_after(size);
    }
}
