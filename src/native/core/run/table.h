/* The table through which the processes of `tenure run --memory` share one limit. The supervisor
 * creates it (_tenure_run/table.py mirrors its layout), and each process maps it and takes a slot.
 *
 * No process ever waits for another. Each writes only its own slot, and adds up all of them. It
 * owns the slot through a lock on byte N of the file, which the kernel drops when the process
 * exits, is killed or calls exec. Whoever can take the lock of a slot that is in use may therefore
 * clear that slot.
 *
 * Callers hold the allocator's lock. */
#ifndef TN_TABLE_H
#define TN_TABLE_H

#include "run/os/shared_file.h"

#include <stdatomic.h>

#define TN_TABLE_VERSION 1
#define TN_TABLE_SLOTS 4096

/* Sizes are in bytes. */
typedef struct {
    _Atomic uint64_t pid;       /* 0 in a free slot */
    _Atomic uint64_t held;      /* its regions in RAM, touched or not */
    _Atomic uint64_t spilled;   /* its regions in files */
    _Atomic uint64_t unmovable; /* its other anonymous memory, when it last measured that */
} tn_slot;

typedef struct {
    uint64_t version;
    _Atomic uint64_t room;        /* for all the slots' `held`; the supervisor keeps it current */
    _Atomic uint64_t slots_used;  /* no slot from here on has ever been taken */
    _Atomic uint64_t spill_error; /* the errno value of the last spill that failed */
    uint64_t ram;                 /* the machine's, or the cgroup's limit */
    char folder[4096];
    tn_slot slots[TN_TABLE_SLOTS];
} tn_table;

/* This process's part in one table. */
typedef struct {
    tn_table *table;
    tn_slot *slot; /* NULL if it could not get one */
    void *pin;     /* a mapping that keeps the slot's lock, so that no descriptor has to */
    char link[TN_LINK_SIZE];
} tn_member;

/* Maps the table that the first link in `*text` names, takes a slot if it can, and moves `*text`
 * past the link. Returns false if there is no such table, as when its supervisor has ended. */
TN_MUST_CHECK bool tn_table_join(tn_member *member, const char **text);

/* Runs in a forked child: leaves the parent's slot to the parent, and takes another. */
void tn_table_in_child(tn_member *member);

/* Clears the slots of processes that have ended, and takes a slot if this process has none. The
 * supervisor clears them too, but only at its next sample. */
void tn_table_sweep(tn_member *member);

#endif
