/* Sources that map files. Disk space is reserved before it is mapped, so that a full disk is an
 * error code (an errno value) and never a SIGBUS.
 *
 * Except in a workspace, regions are whole huge pages, both in memory and in the file. A kernel
 * that has large folios then takes one page fault for each, and not 512. */
#ifndef TN_FILE_SOURCE_H
#define TN_FILE_SOURCE_H

#include "common/source.h"
#include "heap/heap.h"
#include "os/disk.h"
#include "os/lock.h"

/* Creates a source over a new file in `folder`, an absolute path. With `path`, the file is created
 * there and is kept. Otherwise it has no name, so it vanishes however the process ends. */
TN_MUST_CHECK int tn_file_source_create(const char *folder, const char *path, tn_source **source);

/* As above without `path`, but no file is created until one is needed. Returns NULL without memory.
 * It takes no lock. */
TN_MUST_CHECK tn_source *tn_file_source_create_lazily(const char *folder);

/* Finds the file that is mapped at an address, and the offset in it. Returns false if there is
 * none. */
TN_MUST_CHECK bool tn_file_locate(uintptr_t address, char name[PATH_MAX], size_t *offset);

/* Zeroes memory in a file. It leaves alone the pages that are zero already, so that they need not
 * be written to the disk. */
void tn_file_zero(uintptr_t address, size_t size);

/* The rest is for snapshot.c and pool.c. All but `holds_little` needs this mutex. Never take it
 * while holding the allocator's lock. */
extern tn_mutex tn_files_mutex;

/* One region of a pool. */
typedef struct tn_mapping {
    uintptr_t base;
    size_t size;     /* whole pages */
    tn_block *range; /* its address is the offset in the file */
    bool huge;       /* it is whole huge pages */
    struct tn_file *file;
    struct tn_mapping *prev, *next;
} tn_mapping;

typedef struct tn_file {
    tn_disk_file disk;
    tn_disk_file *snapshot; /* its contents at the last fork, or NULL */
    bool snapshot_is_watched;
    tn_mapping *mappings;
    size_t mapped;        /* the size of them all */
    tn_heap ranges;       /* of offsets; gaps are reused, so a loop does not grow the file */
    bool named;           /* the user gave it a path */
    bool private;         /* since a fork, writes to its mappings stay in this process's memory */
    bool keeps_freed;     /* the user, or a forked child, may still read what is freed */
    bool has_old_data;    /* a hole was not punched, so a gap may not read as zeros */
    bool has_small_holes; /* some are not whole huge pages */
    struct tn_file *prev, *next;
} tn_file;

typedef struct {
    tn_source source; /* first, so that a tn_source * can be cast to this struct */
    tn_file *files;
    tn_file *current;         /* gets the new regions; if NULL, a new scratch file is created */
    atomic_bool holds_little; /* its pool has closed, and has at most TN_LITTLE_DATA live */
    char folder[];
} tn_file_source;

/* So little that it can be read from the disk a page at a time. */
#define TN_LITTLE_DATA ((size_t)64 << 20)

/* Stops adding regions to a file. The file is closed once it has no regions, which may be now. */
void tn_file_retire(tn_file_source *source, tn_file *file);

void tn_file_drop_snapshot(tn_file *file);

/* Tells the kernel what size of page suits a mapping. Call it after each time that it is mapped. */
void tn_file_advise(const tn_mapping *mapping);

#endif
