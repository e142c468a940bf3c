#include "pool.h"

#include "heap.h"
#include "index.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

/* Regions are multiples of a huge page, which is also what CUDA reserves at a time. */
#define REGION_UNIT ((size_t)2 << 20)

/* From this size, dropping pages beats writing zeros, and keeps np.zeros lazy. */
#define PURGE_TO_ZERO_FROM ((size_t)4 << 20)

/* A region goes back only when all of it is free, so a small block must never sit in a large one.
 * Blocks up to one unit share regions of one unit; a larger block gets one at most twice its size.
 */
typedef struct tn_pool {
    tn_source *source;
    tn_account *root;
    tn_heap small, large;
    tn_index index;
} tn_pool;

/* One lock guards every heap, index and account. Most callers hold the GIL anyway, and with one
 * lock a fork cannot catch any of them half-changed. No source is called while it is held. */
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;

static void lock(void)
{
    pthread_mutex_lock(&mutex);
}

static void unlock(void)
{
    pthread_mutex_unlock(&mutex);
}

__attribute__((constructor)) static void hold_lock_across_fork(void)
{
    pthread_atfork(lock, unlock, unlock);
}

static size_t round_up(size_t size, size_t unit)
{
    return (size + unit - 1) & ~(unit - 1);
}

/* For the size of a request, or of a block's region. */
static tn_heap *heap_for(tn_pool *pool, size_t size)
{
    return size <= REGION_UNIT ? &pool->small : &pool->large;
}

static size_t cached_bytes(const tn_pool *pool)
{
    return pool->small.cached + pool->large.cached;
}

tn_account *tn_pool_create(tn_source *source)
{
    tn_pool *pool = calloc(1, sizeof *pool);
    if (!pool) {
        return NULL;
    }
    pool->source = source;
    if (tn_index_init(&pool->index)) {
        lock();
        pool->root = tn_ledger_open(pool, NULL, SIZE_MAX);
        unlock();
    }
    if (!pool->root) {
        free(pool->index.slots);
        free(pool);
        return NULL;
    }
    tn_account_retain(pool->root); /* one for the pool, one for the caller */
    return pool->root;
}

tn_account *tn_budget_open(tn_account *parent, size_t limit)
{
    lock();
    tn_account *account = tn_ledger_open(parent->pool, parent, limit);
    unlock();
    return account;
}

void tn_budget_close(tn_account *account)
{
    lock();
    account->closed = true;
    unlock();
}

void tn_account_retain(tn_account *account)
{
    lock();
    account->references++;
    unlock();
}

void tn_account_release(tn_account *account)
{
    lock();
    tn_ledger_release(account);
    unlock();
}

/* Caller holds the lock. */
static tn_block *take_cached_run(tn_pool *pool)
{
    if (!pool->source->purge) {
        return NULL;
    }
    return tn_heap_take_cached_run(pool->large.cached ? &pool->large : &pool->small);
}

/* Takes at least `wanted` bytes out of the cache if it can, idle regions first. Counting bytes, not
 * waiting for an empty cache, ends the loop while other threads go on freeing. */
static void shrink(tn_pool *pool, size_t wanted)
{
    tn_source *source = pool->source;
    for (size_t done = 0; done < wanted;) {
        uintptr_t base;
        size_t size;
        lock();
        size_t before = cached_bytes(pool);
        bool idle = tn_heap_drop_idle(&pool->large, &base, &size) ||
                    tn_heap_drop_idle(&pool->small, &base, &size);
        tn_block *run = idle ? NULL : take_cached_run(pool);
        done += before - cached_bytes(pool);
        unlock();

        if (idle) {
            source->release(source, base, size);
        } else if (run) {
            source->purge(source, run->address, run->size);
            lock();
            tn_heap_give(heap_for(pool, run->region->size), run, TN_CLEAN);
            unlock();
        } else {
            break;
        }
    }
}

void tn_trim(tn_account *account)
{
    shrink(account->pool, tn_account_stats(account).cached);
}

typedef struct {
    tn_account *account;
    size_t size;
    tn_block *replaces; /* for a reallocation: only the growth counts against a limit */
    tn_state was;       /* set on success */
    tn_refusal *why;    /* filled on failure */
} request;

static size_t padded_size(const request *ask)
{
    return round_up(ask->size ? ask->size : 1, ask->account->pool->source->alignment);
}

/* Caller holds the lock. Fills in the refusal either way, since the source may yet refuse. */
static bool admit(const request *ask)
{
    size_t held = ask->replaces ? ask->replaces->requested : 0;
    size_t growth = ask->size > held ? ask->size - held : 0;
    const tn_account *over = tn_ledger_exceeded(ask->account, growth);
    const tn_account *judge = over ? over : ask->account->pool->root;
    *ask->why = (tn_refusal){
        .size = ask->size,
        .budget = judge->parent ? judge->id : 0,
        .live = judge->live,
        .hopeless = ask->size > TN_MAX_SIZE || ask->size > judge->limit,
    };
    return !over && ask->size <= TN_MAX_SIZE;
}

/* Caller holds the lock. The ledger changes only here, once the memory is in hand, so a failed
 * request leaves no trace in it, not even in a peak. */
static void commit(const request *ask, tn_block *block)
{
    if (ask->replaces) {
        tn_ledger_credit(ask->replaces->account, ask->replaces->requested);
        ask->replaces->account = NULL;
        ask->replaces->requested = 0;
    }
    tn_ledger_charge(ask->account, ask->size);
    block->account = ask->account;
    block->requested = ask->size;
    if (block != ask->replaces) {
        tn_index_add(&ask->account->pool->index, block);
    }
}

static tn_block *take_from_new_region(request *ask)
{
    tn_pool *pool = ask->account->pool;
    tn_source *source = pool->source;
    size_t region_size = round_up(padded_size(ask), REGION_UNIT);
    uintptr_t base;
    int code = source->acquire(source, region_size, &base);
    if (code) {
        ask->why->code = code;
        return NULL;
    }

    ask->was = source->purge ? TN_CLEAN : TN_CACHED;
    tn_block *block = NULL;
    lock();
    if (admit(ask)) { /* again: another thread may have used the budget meanwhile */
        block = tn_heap_grow(heap_for(pool, region_size), base, region_size, ask->was,
                             padded_size(ask));
    }
    if (block) {
        commit(ask, block);
    }
    unlock();
    if (!block) {
        source->release(source, base, region_size);
    }
    return block;
}

static tn_block *take(request *ask)
{
    tn_block *block = NULL;
    lock();
    bool admitted = admit(ask);
    if (admitted) {
        size_t size = padded_size(ask);
        size_t largest_region = size <= REGION_UNIT ? REGION_UNIT : 2 * size;
        block = tn_heap_take(heap_for(ask->account->pool, size), size, largest_region, &ask->was);
    }
    if (block) {
        commit(ask, block);
    }
    unlock();
    return block || !admitted ? block : take_from_new_region(ask);
}

static tn_block *take_or_trim(request *ask)
{
    tn_block *block = take(ask);
    if (!block && ask->why->code) {
        tn_trim(ask->account);
        block = take(ask);
    }
    return block;
}

uintptr_t tn_allocate(tn_account *account, size_t size, bool zeroed, tn_refusal *why)
{
    request ask = {.account = account, .size = size, .why = why};
    tn_block *block = take_or_trim(&ask);
    if (!block) {
        return 0;
    }
    if (zeroed && ask.was != TN_CLEAN) {
        tn_source *source = account->pool->source;
        if (size >= PURGE_TO_ZERO_FROM && source->purge) {
            source->purge(source, block->address, size);
        } else {
            memset((void *)block->address, 0, size);
        }
    }
    return block->address;
}

uintptr_t tn_reallocate(tn_account *account, uintptr_t address, size_t size, tn_refusal *why)
{
    request ask = {.account = account, .size = size, .why = why};
    lock();
    tn_block *old = ask.replaces = tn_index_find(&account->pool->index, address);
    size_t kept = old->requested < size ? old->requested : size;
    bool in_place = size <= old->size && size >= old->size / 2 && admit(&ask);
    if (in_place) {
        commit(&ask, old);
    }
    unlock();
    if (in_place) {
        return address;
    }

    tn_block *block = take_or_trim(&ask);
    if (!block) {
        return 0;
    }
    memcpy((void *)block->address, (void *)address, kept);
    tn_free(account, address);
    return block->address;
}

void tn_free(tn_account *account, uintptr_t address)
{
    tn_pool *pool = account->pool;
    lock();
    tn_block *block = tn_index_remove(&pool->index, address);
    if (block->account) {
        tn_ledger_credit(block->account, block->requested);
    }
    tn_heap_give(heap_for(pool, block->region->size), block, TN_CACHED);
    size_t cached = cached_bytes(pool);
    unlock();

    /* Down to half the limit, or every later free would cost a system call. */
    if (cached > pool->source->cache_limit) {
        shrink(pool, cached - pool->source->cache_limit / 2);
    }
}

tn_stats tn_account_stats(const tn_account *account)
{
    lock();
    tn_stats stats = {account->live, account->peak, cached_bytes(account->pool), account->blocks};
    unlock();
    return stats;
}

const char *tn_check(const tn_account *account)
{
    const tn_pool *pool = account->pool;
    size_t requested = 0;
    lock();
    const char *fault = tn_heap_check(&pool->small, &requested);
    fault = fault ? fault : tn_heap_check(&pool->large, &requested);
    if (!fault && requested != pool->root->live) {
        fault = "the ledger and the heap disagree on what is live";
    }
    unlock();
    return fault;
}
