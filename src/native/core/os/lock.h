/* The allocator's lock guards every pool, index and account. Most callers hold the GIL anyway, and
 * with a single lock, a fork cannot find any structure half-changed. No Python runs under it.
 *
 * It is a spin lock, because a mutex alone would cost as much as the malloc that Tenure
 * replaces. */
#ifndef TN_LOCK_H
#define TN_LOCK_H

#include "common/base.h"

#include <pthread.h>
#include <stdatomic.h>

extern atomic_bool tn_locked;

void tn_wait_for_lock(void);

static inline bool tn_try_lock(void)
{
    return !atomic_exchange_explicit(&tn_locked, true, memory_order_acquire);
}

static inline void tn_lock(void)
{
    if (__builtin_expect(!tn_try_lock(), 0)) {
        tn_wait_for_lock();
    }
}

static inline void tn_unlock(void)
{
    atomic_store_explicit(&tn_locked, false, memory_order_release);
}

/* An ordinary mutex, for code that holds it across system calls. */
typedef pthread_mutex_t tn_mutex;
#define TN_MUTEX_INITIALIZER PTHREAD_MUTEX_INITIALIZER

static inline void tn_mutex_lock(tn_mutex *mutex)
{
    (void)pthread_mutex_lock(mutex);
}

static inline void tn_mutex_unlock(tn_mutex *mutex)
{
    (void)pthread_mutex_unlock(mutex);
}

#endif
