/* Holds both locks across a fork, so that the child finds nothing half-changed, and then parts the
 * child's file-backed memory from its parent's. */
#include "children.h"
#include "file.h"
#include "lock.h"
#include "pool.h"

#include <pthread.h>

static void before(void)
{
    bool shares_files = tn_files_before_fork();
    tn_lock();
    tn_children_before_fork(shares_files);
}

static void in_parent(void)
{
    tn_children_in_parent();
    tn_unlock();
    tn_files_in_parent();
}

static void in_child(void)
{
    tn_children_in_child();
    tn_pools_in_child();
    tn_unlock();
    tn_files_in_child();
}

__attribute__((constructor)) static void watch_forks(void)
{
    pthread_atfork(before, in_parent, in_child);
}
