#include "os/lock.h"

#include "os/platform.h"
#include "os/process.h"

/* This many spins take longer than an allocation holds the lock. */
#define SPINS 200

atomic_bool tn_locked;

void tn_wait_for_lock(void)
{
    for (int spins = SPINS; !tn_try_lock();) {
        if (spins) {
            spins--;
            tn_spin_pause();
        } else {
            /* Yielding would not do, because the holder may have a lower priority. */
            tn_sleep_ns(20000);
        }
    }
}
