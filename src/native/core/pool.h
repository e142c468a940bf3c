/* A pool joins a source, a heap and a ledger into the allocator of one place. Any thread may call
 * these functions, with or without the GIL; none of them touches Python. */
#ifndef TN_POOL_H
#define TN_POOL_H

#include "ledger.h"

/* Why an allocation failed. */
typedef struct {
    size_t size;
    uint64_t budget; /* the id of the account that was exceeded; 0 if the source refused */
    size_t live;     /* in that account, or else in the whole place */
    int code;        /* the source's error code; 0 if the source was not the cause */
    bool hopeless;   /* freeing other memory would not help */
} tn_refusal;

typedef struct {
    size_t live, peak, cached, blocks;
} tn_stats;

/* Makes a pool that lasts as long as the process. Returns its root account, NULL without memory. */
TN_MUST_CHECK tn_account *tn_pool_create(tn_source *source);

TN_MUST_CHECK tn_account *tn_budget_open(tn_account *parent, size_t limit);
/* Lifts the limit. What was allocated under it stays on the ledger until it is freed. */
void tn_budget_close(tn_account *account);
void tn_account_retain(tn_account *account);
void tn_account_release(tn_account *account);

/* Both return 0 and fill `why` on failure, which leaves the ledger and the old block as they were.
 * `zeroed` and tn_reallocate need memory that the host can write. */
TN_MUST_CHECK uintptr_t tn_allocate(tn_account *account, size_t size, bool zeroed, tn_refusal *why);
TN_MUST_CHECK uintptr_t tn_reallocate(tn_account *account, uintptr_t address, size_t size,
                                      tn_refusal *why);
/* `account` is any account of the pool. */
void tn_free(tn_account *account, uintptr_t address);

/* `cached` is the whole pool's; the rest is the account's. */
tn_stats tn_account_stats(const tn_account *account);
/* Returns to its source all of the pool's cache that can go back. */
void tn_trim(tn_account *account);
/* Returns the first broken invariant of the pool, or NULL. */
TN_MUST_CHECK const char *tn_check(const tn_account *account);

#endif
