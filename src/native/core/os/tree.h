/* The C library's balanced tree, which ISO C lacks. A NULL root is an empty tree. */
#ifndef TN_TREE_H
#define TN_TREE_H

#include "common/base.h"

#include <search.h>

typedef int tn_compare(const void *left, const void *right);

/* Returns the item that is equal to `key`, or NULL. */
static inline void *tn_tree_find(void *const *root, const void *key, tn_compare *compare)
{
    void **node = tfind(key, root, compare);
    return node ? *node : NULL;
}

/* Returns false if there is no memory for the node. */
static inline bool tn_tree_add(void **root, const void *item, tn_compare *compare)
{
    return tsearch(item, root, compare) != NULL;
}

static inline void tn_tree_remove(void **root, const void *item, tn_compare *compare)
{
    (void)tdelete(item, root, compare);
}

#endif
