/* What depends on the processor and on its kernel. The plugins use this header too. */
#ifndef TN_PLATFORM_H
#define TN_PLATFORM_H

#include <stddef.h>
#include <unistd.h>

/* x86-64 has pages of 4 KiB. An Arm kernel chooses 4, 16 or 64 KiB, and one wheel serves all. */
static inline size_t tn_page_size(void)
{
    return (size_t)getpagesize();
}

/* A huge page where pages have 4 KiB, and a GPU's page. It is a whole number of pages anywhere. */
#define TN_HUGE_PAGE ((size_t)2 << 20)

/* No allocation can be larger, and a size up to this can be rounded up without overflow. */
#define TN_MAX_SIZE ((size_t)1 << 47)

/* Tells the processor that this thread is waiting for another. */
static inline void tn_spin_pause(void)
{
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("isb"); /* most Arm cores do not pause at all for `yield` */
#endif
}

#endif
