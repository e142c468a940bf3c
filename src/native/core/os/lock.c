#include "os/lock.h"

#include "os/platform.h"
#include "os/process.h"

/* This many spins take longer than an allocation holds the lock. */
#define SPINS 200

_Alignas(TN_CACHE_LINE) tn_spin_lock tn_allocator_lock;

/* Reads until the lock looks free, because each attempt takes the holder's cache line away. */
void tn_spin_wait(tn_spin_lock *lock)
{
    for (int spins = SPINS;
         atomic_load_explicit(lock, memory_order_relaxed) || tn_spin_try(lock, 1);) {
        if (spins) {
            spins--;
            tn_spin_pause();
        } else {
            /* Yielding would not do, because the holder may have a lower priority. */
            tn_sleep_ns(20000);
        }
    }
}
