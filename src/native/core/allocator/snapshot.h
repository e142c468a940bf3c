/* Gives a forked child a snapshot of file-backed memory, as it gets of all other memory.
 *
 * The kernel shares a mapped file between parent and child. So before a fork, the live data in each
 * file is copied to a scratch file, and the child maps that copy-on-write in place of the original.
 * The parent goes on as before, and so stays within its budget. Later forks share the copy until
 * the parent writes to the file again.
 *
 * These are the three steps of a fork. Callers hold tn_files_mutex and the allocator's lock. */
#ifndef TN_SNAPSHOT_H
#define TN_SNAPSHOT_H

void tn_snapshots_before_fork(void);
void tn_snapshots_in_parent(void);
void tn_snapshots_in_child(void);

#endif
