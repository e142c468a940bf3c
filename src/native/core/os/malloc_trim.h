/* Has the C library return its free pages to the system. Without Tenure, NumPy's arrays would reuse
 * those pages. With it they cannot, so the two heaps would add up. Any thread may call these, with
 * no lock held. */
#ifndef TN_MALLOC_TRIM_H
#define TN_MALLOC_TRIM_H

#include <stddef.h>

/* The size from which glibc gives every allocation back as soon as it is freed. */
#define TN_MALLOC_RETURNS_FROM ((size_t)32 << 20)

void tn_trim_malloc(void);

/* Notes that Tenure has taken or kept `size` bytes, and trims now and then as they add up. */
void tn_trim_malloc_after(size_t size);

#endif
