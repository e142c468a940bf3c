/* The system calls on one file that backs memory. Functions that return an int give 0 or an errno
 * value.
 *
 * A program may close or replace any descriptor, as a daemon does, and the number can then be one
 * of its own files. So each call first checks that the descriptor is still the one that was opened,
 * and fails with EBADF if it is not. */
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

/* Makes a new file at `path`, or without one a nameless scratch file in `folder`. */
TN_MUST_CHECK int tn_disk_create(tn_disk_file *file, const char *folder, const char *path);

TN_MUST_CHECK bool tn_disk_is_open(const tn_disk_file *file);

/* For a named file whose descriptor was lost. ESTALE if the name is now another file's. */
TN_MUST_CHECK int tn_disk_reopen(tn_disk_file *file);

/* Mappings of the file stay valid. Closing twice is harmless. */
void tn_disk_close(tn_disk_file *file);

TN_MUST_CHECK bool tn_disk_cannot_fit(const tn_disk_file *file, size_t size);

/* Gives a range real space. A failure leaves the file as long as it was. */
TN_MUST_CHECK int tn_disk_reserve(tn_disk_file *file, size_t offset, size_t size);

/* Makes the file at least this long, without giving it space. */
TN_MUST_CHECK int tn_disk_lengthen(tn_disk_file *file, size_t size);

/* Maps a range over whatever is at `address`. Writes reach the file only if it is `shared`. */
TN_MUST_CHECK int tn_disk_map(const tn_disk_file *file, size_t offset, size_t size,
                              uintptr_t address, bool shared);

TN_MUST_CHECK int tn_disk_write(const tn_disk_file *file, size_t offset, size_t size,
                                uintptr_t address);

/* Returns the space behind whole pages of a shared mapping, which then read as zeros. It needs no
 * descriptor. False if the file system cannot. */
bool tn_disk_punch(uintptr_t address, size_t size);

/* Most file systems set a file's modification time at the first write to each mapped page. The
 * first function finds out whether this one does, on a new file that nothing else uses. The second
 * notes that time; after it, map the file again, so that each page's next write is a first one. */
TN_MUST_CHECK bool tn_disk_reports_writes(tn_disk_file *file);
TN_MUST_CHECK bool tn_disk_watch(tn_disk_file *file);
TN_MUST_CHECK bool tn_disk_is_unchanged(const tn_disk_file *file);

#endif
