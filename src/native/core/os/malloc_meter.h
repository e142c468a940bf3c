/* Reads the C library's own count of what malloc has handed out. */
#ifndef TN_MALLOC_METER_H
#define TN_MALLOC_METER_H

#include <stddef.h>
#include <stdint.h>

/* The structs of mallinfo and mallinfo2. They are declared here because <malloc.h> has only the
 * first before glibc 2.33, and deprecates it from then on. */
#define TN_MALLINFO(type)                                                                          \
    struct {                                                                                       \
        type arena, ordblks, smblks, hblks, hblkhd, usmblks, fsmblks, uordblks, fordblks, keep;    \
    }
typedef TN_MALLINFO(uint32_t) tn_narrow_info;
typedef TN_MALLINFO(size_t) tn_wide_info;

/* Returns the bytes in use, from an arbitrary zero. The value never changes if another malloc has
 * replaced glibc's. Callers hold the GIL. */
int64_t tn_malloc_in_use(void);

#endif
