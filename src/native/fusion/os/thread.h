/* Threads that last for part of one call. They inherit their creator's rounding mode. */
#ifndef TN_THREAD_H
#define TN_THREAD_H

#include <pthread.h>
#include <stdbool.h>

typedef pthread_t tn_thread;

static inline bool tn_thread_start(tn_thread *thread, void *(*work)(void *), void *argument)
{
    pthread_attr_t attributes;
    if (pthread_attr_init(&attributes) != 0) {
        return false;
    }
    (void)pthread_attr_setstacksize(&attributes, 1 << 20); /* RLIMIT_DATA counts all of it */
    bool started = pthread_create(thread, &attributes, work, argument) == 0;
    (void)pthread_attr_destroy(&attributes);
    return started;
}

static inline void tn_thread_join(tn_thread thread)
{
    (void)pthread_join(thread, NULL);
}

#endif
