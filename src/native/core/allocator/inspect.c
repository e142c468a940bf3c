#include "allocator/inspect.h"

#include "allocator/guard.h"
#include "allocator/sites.h"

#include <string.h>

void tn_each_entry(const tn_place *place, tn_visitor *visit, void *state)
{
    for (tn_block *block = NULL; (block = tn_index_next(place->index, block));) {
        const tn_entry *entries = block->slab ? block->slab->entries : &block->entry;
        size_t count = block->pool->place != place ? 0 : block->slab ? block->slab->reached : 1;
        for (size_t each = 0; each < count; each++) {
            if (entries[each].account) {
                visit(block, entries[each], state);
            }
        }
    }
}

/* Static, since this runs when memory has run out. */
static size_t held_by_site[TN_MAX_SITES];

static bool counts_against(const tn_failure *failure, const tn_block *block,
                           const tn_account *account)
{
    if (failure->cause == TN_WORKSPACE_FULL) {
        return block->pool->id == failure->owner_id;
    }
    while (failure->cause == TN_OVER_BUDGET && account && account->id != failure->owner_id) {
        account = account->parent;
    }
    return account && account->place;
}

static void add_to_site(const tn_block *block, tn_entry entry, void *failure)
{
    held_by_site[entry.site] += counts_against(failure, block, entry.account) ? entry.size : 0;
}

tn_holders tn_find_holders(const tn_failure *failure)
{
    unsigned sites = tn_site_count();
    memset(held_by_site, 0, sites * sizeof *held_by_site);
    tn_each_entry(failure->place, add_to_site, (void *)failure);

    tn_holders found = {.live = held_by_site[0]};
    for (unsigned site = 1; site < sites; site++) {
        size_t size = held_by_site[site];
        found.live += size;
        for (int rank = TN_HOLDERS; rank-- > 0 && size > found.largest[rank].size;) {
            if (rank + 1 < TN_HOLDERS) {
                found.largest[rank + 1] = found.largest[rank];
            }
            found.largest[rank].site = (uint16_t)site;
            found.largest[rank].size = size;
        }
    }
    return found;
}

size_t tn_place_cached(const tn_place *place)
{
    size_t cached = 0;
    for (const tn_pool *pool = tn_pools; pool; pool = pool->next) {
        if (pool->place == place && (pool->closed || !pool->is_workspace)) {
            cached += tn_pool_cached(pool);
        }
    }
    return cached;
}

const tn_pool *tn_pool_at(const tn_place *place, uintptr_t address)
{
    for (const tn_pool *pool = tn_pools; pool; pool = pool->next) {
        const tn_region *region =
            pool->place->index == place->index ? tn_pool_region_at(pool, address) : NULL;
        if (region && region->allocated) {
            return pool;
        }
    }
    return NULL;
}

typedef struct {
    size_t in_pools, in_ledger;
} totals;

static void add_up(const tn_block *block, tn_entry entry, void *state)
{
    totals *sum = state;
    sum->in_pools += entry.size;
    sum->in_ledger += entry.account->place ? entry.size : 0;
    if (block->pool->place->guarded) {
        tn_guard_check_live(block);
    }
}

static const char *check_structure(const tn_place *place)
{
    const char *problem = NULL;
    for (tn_block *block = NULL; !problem && (block = tn_index_next(place->index, block));) {
        problem = block->state != TN_ALLOCATED ? "the index has a free block"
                  : block->slab                ? tn_slab_check(block->slab)
                                               : NULL;
    }
    size_t live = 0;
    for (const tn_pool *pool = tn_pools; pool; pool = pool->next) {
        for (int heap = 0; heap < TN_HEAPS && pool->place == place && !problem; heap++) {
            problem = tn_heap_check(&pool->heaps[heap]);
        }
        live += pool->place == place ? pool->live : 0;
    }
    totals sum = {0};
    tn_each_entry(place, add_up, &sum);
    if (!problem && (sum.in_pools != live || sum.in_ledger != place->root->live)) {
        problem = "the ledger and the heaps disagree on what is live";
    }
    return problem;
}

const char *tn_check(const tn_place *place)
{
    for (const tn_pool *pool = tn_pools; pool; pool = pool->next) {
        const tn_block *block = pool->place == place ? pool->quarantine.first : NULL;
        for (; block; block = block->next) {
            tn_guard_check_freed(block);
        }
    }
    return check_structure(place);
}

void tn_check_periodically(const tn_place *place)
{
    static size_t calls_to_skip;
    if (calls_to_skip-- == 0) {
        const char *problem = check_structure(place);
        if (problem) {
            tn_guard_fail(problem);
        }
        calls_to_skip = 1000 + place->index->count;
        for (const tn_pool *pool = tn_pools; pool; pool = pool->next) {
            calls_to_skip += pool->quarantine.count;
        }
    }
}
