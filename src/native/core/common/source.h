/* A source provides large regions of one place's memory. A plugin implements one for each device,
 * and passes it to the core in a capsule. Plugins pin the core's version, so this struct may change
 * between releases. */
#ifndef TN_SOURCE_H
#define TN_SOURCE_H

#include "common/base.h"

#include <stdatomic.h>

/* Raise the number when tn_source changes. A plugin that was built from another commit of the same
 * version then gets an error, not a crash. */
#define TN_SOURCE_CAPSULE "tenure.source.2"

/* The core's own error codes. A source's codes are positive. */
enum { TN_NO_FIT = -1, TN_NO_METADATA = -2, TN_TOO_MANY_MAPPINGS = -3, TN_OVER_LIMIT = -4 };

typedef struct tn_source tn_source;

/* A source's functions may block, and any thread may call them, with no lock held. They do not use
 * Python, except that a plugin's `release` may take the GIL. Those that return an int return 0 or
 * the source's own error code. */
struct tn_source {
    size_t alignment; /* of every allocation: a power of two, 64 or more */
    size_t granule;   /* the unit that the system allocates: a page, or a huge page */
    bool on_host;     /* the host can write it, and new memory reads as zeros */
    bool is_file;     /* see allocator/file_source.h */
    bool persistent;  /* data must stay in place after it is freed */
    bool measured;    /* a report is being made of its peak */

    /* These two follow the process's resource limits, and so can change. */
    atomic_size_t cache_limit; /* freed bytes that may be kept for reuse */
    atomic_bool limited;       /* the unused part of a region counts against a limit */

    /* `to_grow` means that `extend` may be called on the region later. */
    int (*acquire)(tn_source *source, size_t size, bool to_grow, uintptr_t *base);
    void (*release)(tn_source *source, uintptr_t base, size_t size);

    /* The rest are optional. */

    /* Extends a region without moving it. */
    int (*extend)(tn_source *source, uintptr_t base, size_t size, size_t new_size);

    /* Makes a part of a region read as zeros, and returns its whole pages to the system. */
    void (*purge)(tn_source *source, uintptr_t address, size_t size);

    /* Returns the whole pages in a part of a region to the system. If the source has no `purge`,
     * that part must never be used again. */
    void (*abandon)(tn_source *source, uintptr_t address, size_t size);

    /* Frees whatever the source holds apart from its regions. */
    void (*trim)(tn_source *source);

    /* Destroys a source that belongs to one pool, with all its regions. Any other source lasts as
     * long as the process. */
    void (*destroy)(tn_source *source);
};

#endif
