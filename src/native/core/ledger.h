/* The ledger is a tree of accounts for each place. The root counts everything, and each budget is
 * a child of the account that was in force where it opened. Takes no lock. */
#ifndef TN_LEDGER_H
#define TN_LEDGER_H

#include "source.h"

#include <stdbool.h>

typedef struct tn_account tn_account;

struct tn_account {
    struct tn_pool *pool;
    tn_account *parent;
    uint64_t id;       /* never reused, unlike the address */
    size_t references; /* from its owners, its children and its allocations */
    size_t limit;      /* SIZE_MAX for a root */
    size_t live, peak; /* requested bytes, those of its children included */
    size_t blocks;
    bool closed; /* a budget that has ended: its limit is lifted, and its peak is final */
};

/* Returns an account with one reference, or NULL without memory. A root has no parent. */
TN_MUST_CHECK tn_account *tn_ledger_open(struct tn_pool *pool, tn_account *parent, size_t limit);
void tn_ledger_release(tn_account *account);

/* The innermost account that `size` more bytes would take past its limit, or NULL. */
TN_MUST_CHECK const tn_account *tn_ledger_exceeded(const tn_account *account, size_t size);

/* Enter and remove one allocation. It holds a reference in between. */
void tn_ledger_charge(tn_account *account, size_t size);
void tn_ledger_credit(tn_account *account, size_t size);

#endif
