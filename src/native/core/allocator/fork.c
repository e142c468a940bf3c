/* Holds all the locks across a fork, so that the child finds nothing half-changed. */
#include "allocator/file_source.h"
#include "allocator/pool.h"
#include "allocator/recent.h"
#include "allocator/snapshot.h"
#include "allocator/tracer.h"
#include "os/lock.h"
#include "os/process.h"

#include <errno.h>

static void unlock_all(void)
{
    tn_unlock();
    tn_mutex_unlock(&tn_files_mutex);
}

static void before(void)
{
    tn_mutex_lock(&tn_files_mutex);
    tn_lock();
    tn_recent_before_fork();
    tn_snapshots_before_fork();
}

static void in_parent(void)
{
    int code = errno; /* of a fork that failed */
    tn_snapshots_in_parent();
    tn_recent_after_fork(false);
    unlock_all();
    errno = code;
}

static void in_child(void)
{
    tn_recent_after_fork(true);
    tn_tracer_forget_shared();
    tn_pools_in_child();
    tn_snapshots_in_child();
    unlock_all();
}

__attribute__((constructor)) static void watch_forks(void)
{
    tn_at_fork(before, in_parent, in_child);
}
