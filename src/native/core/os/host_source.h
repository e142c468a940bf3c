/* The source of the host's memory: anonymous pages. */
#ifndef TN_HOST_SOURCE_H
#define TN_HOST_SOURCE_H

#include "common/source.h"
#include "os/platform.h"

/* Its error codes are errno values. */
extern tn_source tn_host_source;

/* Sets how much RAM the machine and the cgroup allow this process. The cache may use a share. */
void tn_host_set_ram(size_t size);
size_t tn_host_ram(void);

/* Extends a region of this source, perhaps at another address. Returns that address, or 0. It
 * copies nothing and does not block, so the caller may hold the allocator's lock. It is a pointer
 * so that run/limit.c can wrap it, like the source's functions. */
extern uintptr_t (*tn_host_remap)(uintptr_t base, size_t size, size_t new_size);

#endif
