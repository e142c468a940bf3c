/* A thread that has a descriptor table of its own, which holds one file. The program cannot close
 * or replace a descriptor in that table, and the file does not count against its RLIMIT_NOFILE.
 *
 * No Python may run on such a thread, because the program's descriptors do not exist there. */
#ifndef TN_FILE_THREAD_H
#define TN_FILE_THREAD_H

#include <pthread.h>
#include <semaphore.h>
#include <stdbool.h>

typedef struct {
    pthread_t id;
    sem_t requested, done;
    void (*work)(void *); /* NULL ends the thread */
    void *argument;
    bool running;
} tn_file_thread;

/* Leaves `running` false if the system cannot create the thread, or its descriptor table. */
void tn_file_thread_start(tn_file_thread *thread);

/* Returns when the work is done. If there is no thread, the caller does the work itself. Only one
 * call may be in progress at a time. */
void tn_file_thread_run(tn_file_thread *thread, void (*work)(void *), void *argument);

void tn_file_thread_stop(tn_file_thread *thread);

#endif
