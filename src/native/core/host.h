/* This process's address space, and its anonymous pages as a source. */
#ifndef TN_HOST_H
#define TN_HOST_H

#include "source.h"

/* Its error codes are errno values. */
extern tn_source tn_host_source;

/* Says how much RAM the process may use, by its machine and its cgroup. The cache takes a share. */
void tn_host_set_ram(size_t size);

/* The code to report for a failure of the host's or a file's source. The kernel says ENOMEM for
 * too many mappings too, which this turns into TN_TOO_MANY_MAPPINGS. It is slow. */
TN_MUST_CHECK int tn_host_diagnose(int code);

/* Holds `size` bytes of address space, for the caller to map over. Whole huge pages are aligned.
 * With `to_grow`, the addresses after it are the last that the kernel will give to others. */
TN_MUST_CHECK int tn_claim_addresses(size_t size, bool to_grow, uintptr_t *base);

/* As tn_claim_addresses, but exactly at `base`, a page's start. EEXIST if something is there. */
TN_MUST_CHECK int tn_claim_addresses_at(uintptr_t base, size_t size);

/* Makes a region of the host's source longer, perhaps at another address. Returns that address, or
 * 0. It copies nothing and does not block, so it may be called under the allocator's lock. */
TN_MUST_CHECK uintptr_t tn_host_remap(uintptr_t base, size_t size, size_t new_size);

/* Narrows a range to its whole pages. False if it has none. */
TN_MUST_CHECK bool tn_whole_pages(uintptr_t *address, size_t *size);

#endif
