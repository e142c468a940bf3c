#include "os/file_thread.h"

#include <limits.h>
#include <signal.h>
#include <sys/syscall.h>
#include <unistd.h>

/* close_range came with Linux 5.9, so the oldest headers that Tenure is built with lack it. */
enum { TN_SYS_CLOSE_RANGE = 436, TN_CLOSE_RANGE_UNSHARE = 2 };

static void await(sem_t *semaphore)
{
    while (sem_wait(semaphore) != 0) { /* a signal interrupted it */
    }
}

static void *thread_main(void *argument)
{
    tn_file_thread *thread = argument;
    /* Containers allow this where they forbid unshare(). It leaves the new table empty. */
    bool running = syscall(TN_SYS_CLOSE_RANGE, 0U, ~0U, TN_CLOSE_RANGE_UNSHARE) == 0;
    thread->running = running;
    (void)sem_post(&thread->done);
    while (running) {
        await(&thread->requested);
        if (!thread->work) {
            break;
        }
        thread->work(thread->argument);
        (void)sem_post(&thread->done);
    }
    return NULL;
}

void tn_file_thread_start(tn_file_thread *thread)
{
    pthread_attr_t attributes;
    sigset_t all, before;
    thread->running = false;
    if (sem_init(&thread->requested, 0, 0) != 0 || sem_init(&thread->done, 0, 0) != 0 ||
        pthread_attr_init(&attributes) != 0) {
        return;
    }
    (void)pthread_attr_setstacksize(&attributes, (size_t)PTHREAD_STACK_MIN + 48 * 1024);
    /* The thread must block all signals, because Python's handler writes to one of the program's
     * descriptors. */
    (void)sigfillset(&all);
    (void)pthread_sigmask(SIG_SETMASK, &all, &before);
    bool made = pthread_create(&thread->id, &attributes, thread_main, thread) == 0;
    (void)pthread_sigmask(SIG_SETMASK, &before, NULL);
    (void)pthread_attr_destroy(&attributes);
    if (made) {
        await(&thread->done);
        if (!thread->running) {
            (void)pthread_join(thread->id, NULL);
        }
    }
}

void tn_file_thread_run(tn_file_thread *thread, void (*work)(void *), void *argument)
{
    if (!thread->running) {
        work(argument);
        return;
    }
    thread->work = work;
    thread->argument = argument;
    (void)sem_post(&thread->requested);
    await(&thread->done);
}

void tn_file_thread_stop(tn_file_thread *thread)
{
    if (thread->running) {
        thread->work = NULL;
        (void)sem_post(&thread->requested);
        (void)pthread_join(thread->id, NULL);
        thread->running = false;
    }
}
