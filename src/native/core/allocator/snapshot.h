/* Makes a fork a snapshot of file-backed memory, as it is of all other memory.
 *
 * The kernel shares a mapped file between parent and child. So before a fork, what is live in each
 * file is copied to a scratch file, which the child maps copy-on-write in its place. The parent
 * goes on as before, and so stays within its budget. Further forks share that copy until the parent
 * writes to the file again.
 *
 * These are the three steps of a fork. Callers hold the files' mutex and the allocator's lock. */
#ifndef TN_SNAPSHOT_H
#define TN_SNAPSHOT_H

void tn_snapshots_before_fork(void);
void tn_snapshots_in_parent(void);
void tn_snapshots_in_child(void);

#endif
