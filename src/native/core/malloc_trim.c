#include "malloc_trim.h"

#include <malloc.h>
#include <stdatomic.h>
#include <stdint.h>
#include <time.h>

/* Trimming walks every free chunk. It gets at most one part in this many of the time. */
#define TIME_SHARE 100

void tn_trim_malloc(void)
{
#ifdef __GLIBC__
    (void)malloc_trim(0);
#endif
}

static int64_t nanoseconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000000 + now.tv_nsec;
}

void tn_trim_malloc_after(size_t size)
{
    static atomic_size_t noted;
    static _Atomic int64_t not_before;
    if ((noted += size) < TN_MALLOC_RETURNS_FROM) {
        return;
    }
    int64_t start = nanoseconds();
    if (start >= not_before) {
        noted = 0;
        tn_trim_malloc();
        not_before = start + (nanoseconds() - start) * TIME_SHARE;
    }
}
