/* The ledger has a tree of accounts for each place. The root counts everything. Each budget or
 * workspace cycle is a child of the account that was active when it opened. These functions take no
 * lock. */
#ifndef TN_LEDGER_H
#define TN_LEDGER_H

#include "heap/entry.h"

#include <stdatomic.h>

struct tn_account {
    struct tn_place *place;
    tn_account *parent;
    uint64_t id;       /* never reused, unlike the address */
    size_t references; /* from its owners, its children and its allocations */
    size_t limit;      /* SIZE_MAX for none */
    size_t live, peak; /* requested bytes, those of its children included */
    size_t blocks;
    atomic_size_t site_threshold;
    bool closed; /* its context has ended, and its requests go to its parent */

    /* Either may be NULL, and both are once it is closed. */
    struct tn_pool *workspace, *spill;
};

/* Returns an id that is unique among accounts and pools. */
uint64_t tn_new_id(void);

/* Returns an account with one reference, or NULL without memory. A root has no parent. */
TN_MUST_CHECK tn_account *tn_ledger_open(struct tn_place *place, tn_account *parent, size_t limit);
void tn_ledger_release(tn_account *account);

/* Makes the account record the line of any allocation that is a notable share of `size`. */
void tn_ledger_lower_site_threshold(tn_account *account, size_t size);

/* Gives a closed account another parent. It must never have been charged. */
void tn_ledger_redirect(tn_account *account, tn_account *parent);

TN_MUST_CHECK bool tn_ledger_within(const tn_account *account, const tn_account *outer);

/* The rest are on the path of every allocation. */

/* An allocation of this size or more records its line. Any thread may ask, at any time. */
static inline size_t tn_site_threshold(const tn_account *account)
{
    return atomic_load_explicit(&account->site_threshold, memory_order_relaxed);
}

static inline tn_account *tn_ledger_active(tn_account *account)
{
    while (account->closed) {
        account = account->parent;
    }
    return account;
}

/* Returns the innermost account that `size` more bytes would take past its limit, or NULL. The
 * entry that the new one `replaces`, if any, is not counted. */
static inline tn_account *tn_ledger_exceeded(tn_account *account, size_t size,
                                             const tn_entry *replaces)
{
    for (; account; account = account->parent) {
        size_t headroom = account->limit - account->live;
        if (size > headroom && !account->closed &&
            !(replaces && size <= headroom + replaces->size &&
              tn_ledger_within(replaces->account, account))) {
            break;
        }
    }
    return account;
}

/* Whether `size` more bytes would raise the peak of the account, or of an ancestor. */
static inline bool tn_ledger_raises_peak(const tn_account *account, size_t size)
{
    while (account && (account->closed || size <= account->peak - account->live)) {
        account = account->parent;
    }
    return account != NULL;
}

/* Returns the bytes that still fit in an account and in all its ancestors. */
static inline size_t tn_ledger_headroom(const tn_account *account)
{
    size_t headroom = SIZE_MAX;
    for (; account; account = account->parent) {
        size_t own = account->limit - account->live;
        headroom = own < headroom && !account->closed ? own : headroom;
    }
    return headroom;
}

/* An entry holds a reference to its account from the charge until the credit. */
static inline void tn_ledger_charge(tn_entry entry)
{
    entry.account->references++;
    for (tn_account *each = entry.account; each; each = each->parent) {
        each->blocks++;
        each->live += entry.size;
        if (each->live > each->peak && !each->closed) {
            each->peak = each->live;
        }
    }
}

static inline void tn_ledger_credit(tn_entry entry)
{
    for (tn_account *each = entry.account; each; each = each->parent) {
        each->blocks--;
        each->live -= entry.size;
    }
    if (entry.account->references > 1) {
        entry.account->references--;
    } else {
        tn_ledger_release(entry.account);
    }
}

#endif
