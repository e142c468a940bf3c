/* Decides which pool serves a request, and keeps the ledger in step. Any thread may call these
 * functions, with or without the GIL; each takes the lock, and none touches Python. */
#ifndef TN_ALLOCATOR_H
#define TN_ALLOCATOR_H

#include "allocator/pool.h"

typedef struct {
    tn_account *account;
    size_t size;
    uint16_t site;
    bool zeroed;      /* only where the host can write */
    tn_pool *pool;    /* in place of the default pool, or NULL */
    tn_pool **served; /* where to say which pool served it, or NULL */
} tn_request;

typedef enum { TN_OVER_BUDGET, TN_WORKSPACE_FULL, TN_SOURCE_FAILED, TN_ON_PURPOSE } tn_cause;

/* Why an allocation failed. */
typedef struct {
    size_t size;
    tn_cause cause;
    uint64_t culprit;      /* the id of the account that was exceeded, or of the pool */
    const tn_place *place; /* where it would have gone */
    int code;              /* the source's, if it was the cause; else 0 */
    bool hopeless;         /* freeing other memory would not help */
} tn_failure;

/* Both return 0 and fill `why` on failure, which leaves the ledger and the old block as they were.
 * tn_reallocate needs memory that the host can write. */
TN_MUST_CHECK uintptr_t tn_allocate(const tn_request *ask, tn_failure *why);
TN_MUST_CHECK uintptr_t tn_reallocate(const tn_request *ask, uintptr_t address, tn_failure *why);

/* The short way, for a request like one that was just freed. 0 if there is none. */
TN_MUST_CHECK uintptr_t tn_allocate_again(tn_account *account, size_t size);

/* `place` is the one that served it; for memory in a file, the host's will do. Aborts on an unknown
 * address: going on after a double free would corrupt live arrays. */
void tn_free(const tn_place *place, uintptr_t address);

/* These two are called with the lock, and unlock. The first carries out the frees that were put off
 * (see recent.h), and comes before any reading of the ledger or the pools. The second follows any
 * change in where an account's requests go. */
void tn_settle(void);
void tn_routes_changed(void);

#endif
