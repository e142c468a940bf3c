#include "os/malloc_trim.h"

#include "common/faults.h"
#include "os/process.h"

#include <malloc.h>
#include <stdatomic.h>

/* Trimming walks every free chunk, so it may use only 1/TIME_SHARE of the elapsed time. It may
 * spend ADVANCE nanoseconds ahead of that allowance, so that a few trims in a row all happen. */
#define TIME_SHARE 100
#define ADVANCE INT64_C(500000000)

void tn_trim_malloc(void)
{
#ifdef __GLIBC__
    (void)(tn_libc.trim ? tn_libc.trim : malloc_trim)(0); /* a preloaded one empties our cache */
#endif
}

void tn_trim_malloc_after(size_t size)
{
    static atomic_size_t noted;
    static _Atomic int64_t repaid_at; /* when the allowance will cover the time spent */
    if ((noted += size) < TN_MALLOC_MMAP_THRESHOLD) {
        return;
    }
    int64_t now = tn_monotonic_ns(), from = repaid_at;
    if (from - now < ADVANCE * TIME_SHARE) {
        noted = 0;
        int64_t start = tn_thread_cpu_ns();
        tn_trim_malloc();
        int64_t spent = tn_thread_cpu_ns() - start;
        repaid_at = (from > now ? from : now) + spent * TIME_SHARE;
    }
}
