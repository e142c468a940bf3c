#include "allocator/ledger.h"

#include "common/faults.h"

#include <stdlib.h>

/* Finding the calling line costs about as much as making a small array. So it is done only for
 * large arrays, and for any that takes at least 1/NOTABLE_SHARE of a budget. */
#define SITE_THRESHOLD ((size_t)64 << 10)
#define NOTABLE_SHARE 32

uint64_t tn_new_id(void)
{
    static uint64_t last;
    return ++last;
}

void tn_ledger_redirect(tn_account *account, tn_account *parent)
{
    tn_account *old = account->parent;
    account->parent = parent;
    account->site_threshold = parent->site_threshold;
    parent->references++;
    tn_ledger_release(old);
}

/* Unlinks closed ancestors. Otherwise, tasks that each start the next would grow an endless chain.
 * An unlinked account is never credited, but nothing reads the live bytes of a closed account. */
static void link_past_closed(tn_account *account)
{
    for (; account->parent; account = account->parent) {
        tn_account *old = account->parent;
        account->parent = tn_ledger_active(old);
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
                            .site_threshold = SITE_THRESHOLD};
    if (parent) {
        tn_ledger_redirect(account, tn_ledger_active(parent));
        link_past_closed(account);
    }
    tn_ledger_lower_site_threshold(account, limit);
    return account;
}

void tn_ledger_lower_site_threshold(tn_account *account, size_t size)
{
    if (size / NOTABLE_SHARE < account->site_threshold) {
        account->site_threshold = size / NOTABLE_SHARE;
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
