/* This process's address space, and its limits. A function that returns an int returns 0 or an
 * errno value. */
#ifndef TN_PAGES_H
#define TN_PAGES_H

#include "common/base.h"
#include "os/platform.h"

/* The lower of RLIMIT_DATA and RLIMIT_AS, or SIZE_MAX if neither is set. */
size_t tn_address_limit(void);

/* Returns the code to report when a mapping has failed with `code`. The kernel also says ENOMEM
 * when a process has too many mappings, and this turns that case into TN_TOO_MANY_MAPPINGS. It is
 * slow. */
TN_MUST_CHECK int tn_diagnose_mapping_error(int code);

/* Reserves `size` bytes of address space, for the caller to map over. A size in whole huge pages is
 * aligned to one. With `to_grow`, it picks a range that the kernel is least likely to map anything
 * after. */
TN_MUST_CHECK int tn_reserve_addresses(size_t size, bool to_grow, uintptr_t *base);

/* Reserves address space exactly at `base`, the start of a page. Returns EEXIST if it is in use. */
TN_MUST_CHECK int tn_reserve_addresses_at(uintptr_t base, size_t size);

/* Narrows a range to the whole pages inside it. Returns false if there are none. */
TN_MUST_CHECK bool tn_whole_pages(uintptr_t *address, size_t *size);

/* These take whole pages. Discarding returns the memory of a private mapping to the system, and
 * keeps the addresses. It returns false if that fails, and the others ignore a failure. */
void tn_unmap(uintptr_t address, size_t size);
bool tn_discard_pages(uintptr_t address, size_t size);
void tn_make_read_only(uintptr_t address, size_t size);
void tn_prefer_huge_pages(uintptr_t address, size_t size);
void tn_prefer_single_pages(uintptr_t address, size_t size);

/* Whether `size` bytes of shared mappings can become copy-on-write within the process's limits. */
TN_MUST_CHECK bool tn_copy_on_write_fits(size_t size);

/* Returns the bytes of a range that are in RAM. It starts at a page. */
size_t tn_count_resident(uintptr_t address, size_t size);

/* The bytes of this process that are in RAM. */
typedef struct {
    size_t total, in_files, peak;
} tn_resident;

/* Returns false if the kernel does not report them. */
TN_MUST_CHECK bool tn_read_resident(tn_resident *resident);

#endif
