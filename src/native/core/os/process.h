/* This process: its id, its clocks, and its forks. The plugins use this header too. */
#ifndef TN_PROCESS_H
#define TN_PROCESS_H

#include "common/base.h"

#include <pthread.h>
#include <time.h>
#include <unistd.h>

static inline int tn_process_id(void)
{
    return getpid();
}

/* The pages of RAM that the machine has. */
static inline size_t tn_physical_pages(void)
{
    return (size_t)sysconf(_SC_PHYS_PAGES);
}

static inline int64_t tn_read_clock(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * 1000000000 + now.tv_nsec;
}

static inline int64_t tn_monotonic_ns(void)
{
    return tn_read_clock(CLOCK_MONOTONIC);
}

static inline int64_t tn_thread_cpu_ns(void)
{
    return tn_read_clock(CLOCK_THREAD_CPUTIME_ID);
}

/* Sleeps for less than a second. A signal can end the sleep early. */
static inline void tn_sleep_ns(long nanoseconds)
{
    nanosleep(&(struct timespec){.tv_nsec = nanoseconds}, NULL);
}

static inline void tn_at_fork(void (*before)(void), void (*in_parent)(void), void (*in_child)(void))
{
    pthread_atfork(before, in_parent, in_child);
}

#endif
