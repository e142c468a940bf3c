/* The record that a block or a slab's slot keeps about its allocation. */
#ifndef TN_ENTRY_H
#define TN_ENTRY_H

#include "common/base.h"

/* See allocator/ledger.h. This layer only tests the pointer for NULL. */
typedef struct tn_account tn_account;

typedef struct {
    tn_account *account; /* NULL if there is no allocation */
    uint64_t size : 48;  /* as requested */
    uint64_t site : 16;  /* the line that allocated it; see allocator/sites.h */
} tn_entry;

#endif
