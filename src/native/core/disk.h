/* Files and their space on disk. Functions that return an int give 0 or an errno value. */
#ifndef TN_DISK_H
#define TN_DISK_H

#include "source.h"

#include <limits.h>
#include <sys/types.h>

typedef struct {
    int descriptor;
    dev_t device;
    ino_t inode;
    size_t size;
    char name[PATH_MAX]; /* for a scratch file, the one that lsof shows */
} tn_disk_file;

/* Makes a new file at `path`, or without one a nameless scratch file in `folder`. */
TN_MUST_CHECK int tn_disk_create(tn_disk_file *file, const char *folder, const char *path);

/* A daemon closes every descriptor that it inherits, after which the number may be another file's.
 */
TN_MUST_CHECK bool tn_disk_is_open(const tn_disk_file *file);
void tn_disk_close(tn_disk_file *file);

TN_MUST_CHECK bool tn_disk_cannot_fit(const tn_disk_file *file, size_t size);

/* Gives a range real space. A failure leaves the disk as it was. */
TN_MUST_CHECK int tn_disk_reserve(tn_disk_file *file, size_t offset, size_t size);

/* Returns a range's space, after which it reads as zeros. False if the file system cannot. */
bool tn_disk_punch(const tn_disk_file *file, size_t offset, size_t size);

/* To the same offset. Unlike reading a mapping, it fills no hole of a tmpfs. */
TN_MUST_CHECK bool tn_disk_copy(const tn_disk_file *to, const tn_disk_file *from, size_t offset,
                                size_t size);

#endif
