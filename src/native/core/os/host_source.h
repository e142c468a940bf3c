/* The source of the host's memory: anonymous pages. */
#ifndef TN_HOST_SOURCE_H
#define TN_HOST_SOURCE_H

#include "common/source.h"
#include "os/platform.h"

/* Its error codes are errno values. */
extern tn_source tn_host_source;

/* Says how much RAM the process may use, by its machine and its cgroup. The cache takes a share. */
void tn_host_set_ram(size_t size);

/* Makes a region of the host's source longer, perhaps at another address. Returns that address, or
 * 0. It copies nothing and does not block, so it may be called under the allocator's lock. */
TN_MUST_CHECK uintptr_t tn_host_remap(uintptr_t base, size_t size, size_t new_size);

#endif
