/* A source hands out large regions of one place's memory. Plugins implement it for devices, and
 * pass it to the core in a capsule; they pin the core's version, so the layout may change. */
#ifndef TN_SOURCE_H
#define TN_SOURCE_H

#include <stddef.h>
#include <stdint.h>

#define TN_SOURCE_CAPSULE "tenure.source"
#define TN_MUST_CHECK __attribute__((warn_unused_result))

typedef struct tn_source tn_source;

/* A source lives as long as the process. Its functions may block, are called from any thread with
 * no lock held, and never touch Python. */
struct tn_source {
    size_t alignment;   /* of every allocation: a power of two, 64 or more */
    size_t cache_limit; /* freed bytes that are kept for reuse without being asked to trim */

    /* Returns 0, or the source's own error code. */
    int (*acquire)(tn_source *source, size_t size, uintptr_t *base);
    void (*release)(tn_source *source, uintptr_t base, size_t size);

    /* Makes a part of a region read as zeros and returns its whole pages to the system. NULL where
     * that cannot be done. A source that has it also hands out zeroed regions. */
    void (*purge)(tn_source *source, uintptr_t address, size_t size);
};

/* Anonymous pages of this process. Its error codes are errno values. */
extern tn_source tn_host_source;

#endif
