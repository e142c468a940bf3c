/* A source hands out large regions of one place's memory. Plugins implement it for devices, and
 * pass it to the core in a capsule; they pin the core's version, so the layout may change. */
#ifndef TN_SOURCE_H
#define TN_SOURCE_H

#include "common/base.h"

#include <stdatomic.h>

#define TN_SOURCE_CAPSULE "tenure.source"

/* Error codes beside a source's own, which are positive. */
enum { TN_NO_ROOM = -1, TN_NO_METADATA = -2, TN_TOO_MANY_MAPPINGS = -3 };

typedef struct tn_source tn_source;

/* Its functions may block, are called from any thread with no lock held, and touch no Python,
 * except that a plugin's `release` may take the GIL. Those that return an int give 0, or the
 * source's own error code. */
struct tn_source {
    size_t alignment; /* of every allocation: a power of two, 64 or more */
    size_t granule;   /* the unit in which it really gives memory: a page, or a huge one */
    bool on_host;     /* the host can write it, and new memory reads as zeros */
    bool is_file;     /* see file.h */
    bool persistent;  /* what is written must stay after it is freed */

    /* These two can change, with the limits on the process. */
    atomic_size_t cache_limit; /* freed bytes that may be kept for reuse */
    atomic_bool tight;         /* the unused part of a region counts against a limit */

    /* `to_grow` says that `extend` may follow. */
    int (*acquire)(tn_source *source, size_t size, bool to_grow, uintptr_t *base);
    void (*release)(tn_source *source, uintptr_t base, size_t size);

    /* The rest are optional. */

    /* Makes a region longer where it is. */
    int (*extend)(tn_source *source, uintptr_t base, size_t size, size_t new_size);

    /* Makes a part of a region read as zeros, and returns its whole pages to the system. */
    void (*purge)(tn_source *source, uintptr_t address, size_t size);

    /* Returns the whole pages of a part. Without `purge`, that part must never be used again. */
    void (*abandon)(tn_source *source, uintptr_t address, size_t size);

    /* Gives up whatever it keeps beside its regions. */
    void (*trim)(tn_source *source);

    /* Ends a source that serves one pool, with all its regions. Others last as the process does. */
    void (*destroy)(tn_source *source);
};

#endif
