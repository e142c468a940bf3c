/* The allocator's lock guards every pool, index and account. With a single lock, a fork cannot find
 * any structure half-changed. Threads that repeat their requests avoid it: see allocator/recent.h.
 *
 * It is a spin lock, because a mutex alone would cost as much as the malloc that Tenure replaces.
 * No Python runs under a spin lock, and no reference is dropped: a free-threaded interpreter could
 * stop the holder there, and then wait for ever to stop the thread that spins. */
#ifndef TN_LOCK_H
#define TN_LOCK_H

#include "common/base.h"

#include <pthread.h>
#include <stdatomic.h>

/* Data that different threads write is kept this far apart, so that it shares no cache line. */
#define TN_CACHE_LINE 64

/* 0 while it is free. */
typedef atomic_int tn_spin_lock;

void tn_spin_wait(tn_spin_lock *lock);

/* Returns 0 if it took the lock, and otherwise the `mark` that the holder gave. */
static inline int tn_spin_try(tn_spin_lock *lock, int mark)
{
    int found = 0;
    atomic_compare_exchange_strong_explicit(lock, &found, mark, memory_order_acquire,
                                            memory_order_relaxed);
    return found;
}

/* Takes the lock with the mark 1. */
static inline void tn_spin_acquire(tn_spin_lock *lock)
{
    if (__builtin_expect(tn_spin_try(lock, 1), 0)) {
        tn_spin_wait(lock);
    }
}

static inline void tn_spin_release(tn_spin_lock *lock)
{
    atomic_store_explicit(lock, 0, memory_order_release);
}

extern tn_spin_lock tn_allocator_lock;

static inline void tn_lock(void)
{
    tn_spin_acquire(&tn_allocator_lock);
}

static inline void tn_unlock(void)
{
    tn_spin_release(&tn_allocator_lock);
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
