/* This process's address space, and its limits. A function that returns an int returns 0 or an
 * errno value. */
#ifndef TN_PAGES_H
#define TN_PAGES_H

#include "common/base.h"
#include "os/platform.h"

/* The lower of RLIMIT_DATA and RLIMIT_AS, or SIZE_MAX if neither is set. */
size_t tn_address_limit(void);

/* The code to report for a failure of the host's or a file's source. The kernel says ENOMEM for
 * too many mappings too, which this turns into TN_TOO_MANY_MAPPINGS. It is slow. */
TN_MUST_CHECK int tn_diagnose_mapping_error(int code);

/* Holds `size` bytes of address space, for the caller to map over. Whole huge pages are aligned.
 * With `to_grow`, the addresses after it are the last that the kernel will give to others. */
TN_MUST_CHECK int tn_claim_addresses(size_t size, bool to_grow, uintptr_t *base);

/* As tn_claim_addresses, but exactly at `base`, a page's start. EEXIST if something is there. */
TN_MUST_CHECK int tn_claim_addresses_at(uintptr_t base, size_t size);

/* Narrows a range to its whole pages. False if it has none. */
TN_MUST_CHECK bool tn_whole_pages(uintptr_t *address, size_t *size);

/* These three take whole pages, and ignore a failure. Discarding returns the memory of a private
 * mapping to the system, and keeps the addresses. */
void tn_unmap(uintptr_t address, size_t size);
void tn_discard_pages(uintptr_t address, size_t size);
void tn_make_read_only(uintptr_t address, size_t size);

/* Whether `size` bytes of shared mappings can become copy-on-write within the process's limits. */
TN_MUST_CHECK bool tn_copy_on_write_fits(size_t size);

/* The bytes of this process that are in RAM. */
typedef struct {
    size_t total, in_files, peak;
} tn_resident;

/* Returns false if the kernel does not report them. */
TN_MUST_CHECK bool tn_read_resident(tn_resident *resident);

#endif
