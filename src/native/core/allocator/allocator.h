/* Decides which pool serves a request, and keeps the ledger up to date. Any thread may call these
 * functions, with or without the GIL. They take the allocator's lock, and do not use Python. */
#ifndef TN_ALLOCATOR_H
#define TN_ALLOCATOR_H

#include "allocator/pool.h"

typedef struct {
    tn_account *account;
    size_t size;
    uint16_t site;
    bool zeroed;      /* only for memory that the host can write */
    bool may_recur;   /* the caller uses the fast path: see recent.h */
    tn_pool *pool;    /* in place of the default pool, or NULL */
    tn_pool **served; /* if not NULL, receives the pool that served the request */
} tn_request;

typedef enum { TN_OVER_BUDGET, TN_WORKSPACE_FULL, TN_SOURCE_FAILED, TN_INJECTED } tn_cause;

/* Why an allocation failed. */
typedef struct {
    size_t size;
    tn_cause cause;
    uint64_t owner_id;     /* the id of the account that was exceeded, or of the pool */
    const tn_place *place; /* where the memory would have been */
    int code;              /* the source's error code, or 0 if it was not the cause */
    bool permanent;        /* freeing other memory would not help */
} tn_failure;

/* On failure, both return 0, fill in `failure`, and leave the ledger and the old block unchanged.
 * tn_reallocate works only on memory that the host can write. */
TN_MUST_CHECK uintptr_t tn_allocate(const tn_request *request, tn_failure *failure);
TN_MUST_CHECK uintptr_t tn_reallocate(const tn_request *request, uintptr_t address,
                                      tn_failure *failure);

/* `place` is the place that served the request; for memory in a file, the host's works too. Aborts
 * on an unknown address, because going on after a double free would corrupt live arrays. */
void tn_free(const tn_place *place, uintptr_t address);

/* The caller of these two holds the lock, and they unlock (see pool.h). tn_flush_frees carries out
 * the frees that recent.h has deferred: call it before reading the ledger or the pools.
 * tn_reset_recent also forgets the recent allocations: call it after any change to where an
 * account's requests go. */
void tn_flush_frees(void);
void tn_reset_recent(void);

#endif
