/* Looks at a running process, this one or another, without stopping it. Nothing here allocates. */
#ifndef TN_PEEK_H
#define TN_PEEK_H

#include "common/base.h"

typedef enum { TN_PEEK_DONE, TN_PEEK_FAILED, TN_PEEK_REFUSED } tn_peek_result;

/* The kernel makes the copy, so a bad address is a failure and not a crash. `process` may be the id
 * of any of its threads. */
tn_peek_result tn_peek(int process, uintptr_t address, void *into, size_t size);

/* How many pages the thread has touched for the first time, or 0 if that is unknown. */
uint64_t tn_thread_faults(int process, int thread);

/* Makes a relative path absolute, if it names a file in the process's working folder. */
void tn_resolve_path(int process, char *path, size_t capacity);

int tn_own_thread_id(void);

/* The address of a symbol of the program or its libraries, or 0. It may call malloc. */
uintptr_t tn_global_symbol(const char *name);

/* The program's argv[0]. */
const char *tn_program_name(void);

#endif
