/* Makes the C library return its free pages to the system. Without Tenure, NumPy's arrays would
 * reuse those pages. With Tenure they cannot, so the process would pay for both heaps. Any thread
 * may call these functions, with no lock held. */
#ifndef TN_MALLOC_TRIM_H
#define TN_MALLOC_TRIM_H

#include <stddef.h>

/* The size from which glibc gives every allocation back as soon as it is freed. */
#define TN_MALLOC_MMAP_THRESHOLD ((size_t)32 << 20)

void tn_trim_malloc(void);

/* Records that Tenure has acquired or kept `size` bytes, and trims once enough have added up. */
void tn_trim_malloc_after(size_t size);

#endif
