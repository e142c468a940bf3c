/* The system calls on a file that backs memory. A function that returns an int returns 0 or an
 * errno value. Each one first checks that the descriptor is still ours (see descriptor.h), and
 * fails with EBADF if it is not. */
#ifndef TN_DISK_H
#define TN_DISK_H

#include "os/descriptor.h"

#include <limits.h>
#include <time.h>

typedef struct {
    tn_descriptor descriptor;
    void *pin; /* a mapping, which stops any other file from getting this inode number */
    size_t size;
    struct timespec watched; /* see tn_disk_watch */
    char name[PATH_MAX];     /* for a scratch file, the one that lsof shows */
} tn_disk_file;

/* Creates a file at `path`. If `path` is NULL, creates a nameless scratch file in `folder`. */
TN_MUST_CHECK int tn_disk_create(tn_disk_file *file, const char *folder, const char *path);

TN_MUST_CHECK bool tn_disk_is_open(const tn_disk_file *file);

/* Opens a named file again after its descriptor was lost. Returns ESTALE if the name now belongs to
 * another file. */
TN_MUST_CHECK int tn_disk_reopen(tn_disk_file *file);

/* Mappings of the file stay valid. Closing twice is harmless. */
void tn_disk_close(tn_disk_file *file);

TN_MUST_CHECK bool tn_disk_cannot_fit(const tn_disk_file *file, size_t size);

/* Allocates disk space for a range. On failure, the file keeps its old length. */
TN_MUST_CHECK int tn_disk_reserve(tn_disk_file *file, size_t offset, size_t size);

/* Makes the file at least this long, without allocating disk space. */
TN_MUST_CHECK int tn_disk_extend(tn_disk_file *file, size_t size);

/* Maps a range over whatever is at `address`. Writes reach the file only if it is `shared`. */
TN_MUST_CHECK int tn_disk_map(const tn_disk_file *file, size_t offset, size_t size,
                              uintptr_t address, bool shared);

TN_MUST_CHECK int tn_disk_write(const tn_disk_file *file, size_t offset, size_t size,
                                uintptr_t address);

/* Writes a range to the disk, and drops those of its pages that nothing maps from the cache. */
void tn_disk_evict(const tn_disk_file *file, size_t offset, size_t size);

/* Frees the disk space behind whole pages of a shared mapping, which then read as zeros. It needs
 * no descriptor. Returns false if the file system cannot do that. */
bool tn_disk_punch(uintptr_t address, size_t size);

/* Most file systems update a file's modification time at the first write to each mapped page.
 * tn_disk_reports_writes tests whether this one does, and needs a new file that nothing else uses.
 * tn_disk_watch records the time. After it, map the file again, so that the next write to each page
 * counts as a first write. */
TN_MUST_CHECK bool tn_disk_reports_writes(tn_disk_file *file);
TN_MUST_CHECK bool tn_disk_watch(tn_disk_file *file);
TN_MUST_CHECK bool tn_disk_is_unchanged(const tn_disk_file *file);

#endif
