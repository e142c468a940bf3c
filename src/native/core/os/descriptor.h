/* Tells whether a descriptor is still the one that Tenure opened. A program may close or replace
 * any descriptor, as a daemon does, and the number can then belong to one of the program's own
 * files. */
#ifndef TN_DESCRIPTOR_H
#define TN_DESCRIPTOR_H

#include "common/base.h"

#include <sys/stat.h>
#include <unistd.h>

typedef struct {
    int number; /* -1 when closed */
    dev_t device;
    ino_t inode;
    /* The file position, which Tenure sets once and never moves. The inode alone would not do: it
     * can be reused, and the program can open the same file. */
    off_t mark;
} tn_descriptor;

static inline bool tn_is_same_file(const tn_descriptor *descriptor, const struct stat *status)
{
    return status->st_dev == descriptor->device && status->st_ino == descriptor->inode;
}

static inline bool tn_descriptor_is_ours(const tn_descriptor *descriptor)
{
    struct stat status;
    return fstat(descriptor->number, &status) == 0 && tn_is_same_file(descriptor, &status) &&
           lseek(descriptor->number, 0, SEEK_CUR) == descriptor->mark;
}

#endif
