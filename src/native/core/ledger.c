#include "ledger.h"

#include <stdlib.h>

tn_account *tn_ledger_open(struct tn_pool *pool, tn_account *parent, size_t limit)
{
    static uint64_t last_id;
    tn_account *account = malloc(sizeof *account);
    if (!account) {
        return NULL;
    }
    *account = (tn_account){
        .pool = pool, .parent = parent, .id = ++last_id, .references = 1, .limit = limit};
    if (parent) {
        parent->references++;
    }
    return account;
}

void tn_ledger_release(tn_account *account)
{
    while (account && --account->references == 0) {
        tn_account *parent = account->parent;
        free(account);
        account = parent;
    }
}

const tn_account *tn_ledger_exceeded(const tn_account *account, size_t size)
{
    while (account && (account->closed || size <= account->limit - account->live)) {
        account = account->parent;
    }
    return account;
}

void tn_ledger_charge(tn_account *account, size_t size)
{
    account->references++;
    for (; account; account = account->parent) {
        account->blocks++;
        account->live += size;
        if (account->live > account->peak && !account->closed) {
            account->peak = account->live;
        }
    }
}

void tn_ledger_credit(tn_account *account, size_t size)
{
    for (tn_account *each = account; each; each = each->parent) {
        each->blocks--;
        each->live -= size;
    }
    tn_ledger_release(account);
}
