/* The ledger is a tree of accounts for each place. The root counts everything, and each budget or
 * workspace cycle is a child of the account that was in force where it opened. Takes no lock. */
#ifndef TN_LEDGER_H
#define TN_LEDGER_H

#include "heap/entry.h"

struct tn_account {
    struct tn_place *place;
    tn_account *parent;
    uint64_t id;       /* never reused, unlike the address */
    size_t references; /* from its owners, its children and its allocations */
    size_t limit;      /* SIZE_MAX for none */
    size_t live, peak; /* requested bytes, those of its children included */
    size_t blocks;
    size_t named_from; /* the size from which an allocation is worth knowing by its line */
    bool closed;       /* it has ended: what is asked of it goes to its parent */

    /* Either may be NULL, and both are once it is closed. */
    struct tn_pool *workspace, *spill;
};

/* Unique among accounts and pools. */
uint64_t tn_new_id(void);

/* Returns an account with one reference, or NULL without memory. A root has no parent. */
TN_MUST_CHECK tn_account *tn_ledger_open(struct tn_place *place, tn_account *parent, size_t limit);
void tn_ledger_release(tn_account *account);

/* Has the lines recorded of allocations that take a fair share of `size`, as of the limit. */
void tn_ledger_name_shares_of(tn_account *account, size_t size);

/* Gives a closed account another parent. It must never have been charged. */
void tn_ledger_redirect(tn_account *account, tn_account *parent);

TN_MUST_CHECK bool tn_ledger_within(const tn_account *account, const tn_account *outer);

/* The rest are on the path of every allocation. */

static inline tn_account *tn_ledger_in_force(tn_account *account)
{
    while (account->closed) {
        account = account->parent;
    }
    return account;
}

/* The innermost account that `size` more bytes would take past its limit, or NULL. An entry that
 * the new one `replaces` does not count. */
static inline tn_account *tn_ledger_exceeded(tn_account *account, size_t size,
                                             const tn_entry *replaces)
{
    for (; account; account = account->parent) {
        size_t room = account->limit - account->live;
        if (size > room && !account->closed &&
            !(replaces && size <= room + replaces->size &&
              tn_ledger_within(replaces->account, account))) {
            break;
        }
    }
    return account;
}

/* The bytes that still fit in an account, and in each one around it. */
static inline size_t tn_ledger_room(const tn_account *account)
{
    size_t room = SIZE_MAX;
    for (; account; account = account->parent) {
        size_t own = account->limit - account->live;
        room = own < room && !account->closed ? own : room;
    }
    return room;
}

/* An entry holds a reference to its account in between. */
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
