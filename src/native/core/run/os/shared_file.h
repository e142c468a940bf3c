/* The files in memory that the supervisor shares with the program's processes. */
#ifndef TN_SHARED_FILE_H
#define TN_SHARED_FILE_H

#include "common/base.h"

/* A link to such a file is the text "INODE:/proc/SUPERVISOR/fd/NUMBER". */
#define TN_LINK_SIZE 72

/* Returns a descriptor, or -1 if the supervisor is gone or the file is shorter than `size`. */
TN_MUST_CHECK int tn_open_shared(const char *link, size_t size);

/* Locks or unlocks one byte, without waiting. The lock belongs to the open file, so it lasts while
 * a descriptor or a mapping refers to that. */
bool tn_lock_byte(int file, size_t offset, bool locked);

/* Maps a part of the file for reading and writing, and keeps no descriptor. With `to_own`, it also
 * locks the byte at `offset`, until the mapping ends with an unmap, an exec or the process. Returns
 * NULL if the supervisor is gone, or the part has an owner. */
TN_MUST_CHECK void *tn_map_shared(const char *link, size_t offset, size_t size, bool to_own);

#endif
