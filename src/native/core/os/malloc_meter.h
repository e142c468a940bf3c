/* Reads the C library's own count of what malloc has handed out. */
#ifndef TN_MALLOC_METER_H
#define TN_MALLOC_METER_H

#include <stdint.h>

/* Returns the bytes in use, from an arbitrary zero. The value never changes if another malloc has
 * replaced glibc's. Callers hold the GIL. */
int64_t tn_malloc_in_use(void);

#endif
