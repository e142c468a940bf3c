/* The system calls on one of the user's files that Tenure's Python code has open. They run on a
 * thread that belongs to the file (see file_thread.h), so that the program cannot close it. */
#ifndef TN_USER_FILE_H
#define TN_USER_FILE_H

#include "os/descriptor.h"
#include "os/file_thread.h"
#include "os/lock.h"

typedef struct {
    tn_descriptor descriptor;
    tn_file_thread thread;
    tn_mutex mutex; /* allows one call at a time */
    int owner;      /* the id of the process that opened it */
} tn_user_file;

typedef struct {
    unsigned long device, inode;
    long size;
    long long modified, changed; /* in nanoseconds */
} tn_file_status;

typedef struct tn_file_call tn_file_call;

/* Makes one call on descriptor `number`. Returns minus an errno value if it fails. */
typedef long tn_file_action(int number, tn_file_call *call);

tn_file_action tn_do_open, tn_do_close, tn_do_status, tn_do_transfer, tn_do_allocate,
    tn_do_truncate, tn_do_start_sync, tn_do_sync, tn_do_set_time, tn_do_link, tn_do_map;

struct tn_file_call {
    tn_file_action *action;
    tn_user_file *file;
    long result;

    /* Each action uses only some of these. */
    const char *path;
    int flags;
    bool writes;
    char *data;
    long offset, size;
    long width, step; /* the bytes in a row of `data`, and from one row to the next in the file */
    long seconds;
    tn_file_status status;
};

/* The first call on the file must then be tn_do_open. */
void tn_user_file_init(tn_user_file *file);

/* Whether this process is a forked child of the one that opened the file. */
bool tn_user_file_is_inherited(const tn_user_file *file);

/* Returns the action's result. It may block. */
long tn_user_file_call(tn_user_file *file, tn_file_call *call);

/* A forked child lacks the thread, and must not use its parent's file. So this returns -EBADF, and
 * at most closes the child's copy of the descriptor. It does not block. */
long tn_user_file_call_in_child(tn_user_file *file, tn_file_call *call);

#endif
