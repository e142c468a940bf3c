/* Reads the C library's own count of what malloc has handed out. */
#ifndef TN_MALLOC_METER_H
#define TN_MALLOC_METER_H

#include <stdint.h>

/* Bytes in use, from an arbitrary zero. It stays the same if another malloc has taken glibc's
 * place. Callers hold the GIL. */
int64_t tn_malloc_in_use(void);

#endif
