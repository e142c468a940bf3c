/* Sources that map files. Disk space is reserved before it is mapped, so that a full disk is an
 * error code (an errno value) and never a SIGBUS. */
#ifndef TN_FILE_H
#define TN_FILE_H

#include "source.h"

#include <limits.h>

/* A source over a new file in `folder`, an absolute path. With `path` the file is made there and
 * stays. Without, it has no name, and so vanishes however the process ends. */
TN_MUST_CHECK int tn_file_source(const char *folder, const char *path, tn_source **source);

/* The file that is mapped at an address, and the offset in it. False if there is none. */
TN_MUST_CHECK bool tn_file_locate(uintptr_t address, char name[PATH_MAX], size_t *offset);

/* The three steps of a fork. The first says whether any file is mapped. After the last, nothing
 * that the child does reaches its parent's files, and its new regions are in files of its own. */
TN_MUST_CHECK bool tn_files_before_fork(void);
void tn_files_in_parent(void);
void tn_files_in_child(void);

#endif
