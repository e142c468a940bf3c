/* The constants that depend on the processor. These are for x86-64. */
#ifndef TN_PLATFORM_H
#define TN_PLATFORM_H

#include <stddef.h>

#define TN_PAGE ((size_t)4096)
#define TN_HUGE_PAGE ((size_t)2 << 20)

/* No process can map more than this, and a size up to this can be rounded up without overflow. */
#define TN_MAX_SIZE ((size_t)1 << 47)

#endif
