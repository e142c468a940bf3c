/* This process's address space, and its anonymous pages as a source. */
#ifndef TN_HOST_H
#define TN_HOST_H

#include "source.h"

/* Its error codes are errno values. */
extern tn_source tn_host_source;

/* Holds `size` bytes of address space, for the caller to map over. Whole huge pages are aligned.
 * With `to_grow`, the addresses after it are the last that the kernel will give to others. */
TN_MUST_CHECK int tn_claim_addresses(size_t size, bool to_grow, uintptr_t *base);

/* As tn_claim_addresses, but exactly at `base`, a page's start. EEXIST if something is there. */
TN_MUST_CHECK int tn_claim_addresses_at(uintptr_t base, size_t size);

/* Narrows a range to its whole pages. False if it has none. */
TN_MUST_CHECK bool tn_whole_pages(uintptr_t *address, size_t *size);

#endif
