#include "allocator/ledger.h"

#include "common/faults.h"

#include <stdlib.h>

/* Finding the line costs about as much as making a small array. So it is done for large ones, and
 * for any that takes a fair share of a budget. */
#define NAMED_FROM ((size_t)64 << 10)
#define FAIR_SHARE 32

uint64_t tn_new_id(void)
{
    static uint64_t last;
    return ++last;
}

void tn_ledger_redirect(tn_account *account, tn_account *parent)
{
    tn_account *old = account->parent;
    account->parent = parent;
    account->named_from = parent->named_from;
    parent->references++;
    tn_ledger_release(old);
}

/* Or tasks that each start the next would grow an endless chain. No one reads what is live in a
 * closed account, so it does not matter that it is never credited. */
static void link_past_closed(tn_account *account)
{
    for (; account->parent; account = account->parent) {
        tn_account *old = account->parent;
        account->parent = tn_ledger_in_force(old);
        account->parent->references++;
        tn_ledger_release(old);
    }
}

tn_account *tn_ledger_open(struct tn_place *place, tn_account *parent, size_t limit)
{
    tn_account *account = tn_malloc(sizeof *account);
    if (!account) {
        return NULL;
    }
    *account = (tn_account){.place = place,
                            .id = tn_new_id(),
                            .references = 1,
                            .limit = limit,
                            .named_from = NAMED_FROM};
    if (parent) {
        tn_ledger_redirect(account, tn_ledger_in_force(parent));
        link_past_closed(account);
    }
    tn_ledger_name_shares_of(account, limit);
    return account;
}

void tn_ledger_name_shares_of(tn_account *account, size_t size)
{
    if (size / FAIR_SHARE < account->named_from) {
        account->named_from = size / FAIR_SHARE;
    }
}

void tn_ledger_release(tn_account *account)
{
    while (account && --account->references == 0) {
        tn_account *parent = account->parent;
        free(account);
        account = parent;
    }
}

bool tn_ledger_within(const tn_account *account, const tn_account *outer)
{
    while (account && account != outer) {
        account = account->parent;
    }
    return account != NULL;
}
