/* The allocator that comes after this library: glibc's, or one that the user has preloaded. */
#ifndef TN_NEXT_H
#define TN_NEXT_H

#include "common/base.h"
#include "os/malloc_meter.h"

/* Marks a function that takes the place of that allocator's. */
#define TN_EXPORT __attribute__((visibility("default")))

/* `malloc` is NULL until they have all been found. */
typedef struct {
    void *(*malloc)(size_t size);
    void *(*calloc)(size_t count, size_t width);
    void *(*realloc)(void *data, size_t size);
    void (*free)(void *data);
    void *(*memalign)(size_t alignment, size_t size);
    void *(*aligned_alloc)(size_t alignment, size_t size);
    int (*posix_memalign)(void **data, size_t alignment, size_t size);
    size_t (*malloc_usable_size)(void *data);
    int (*malloc_trim)(size_t keep);
    tn_narrow_info (*mallinfo)(void);
    tn_wide_info (*mallinfo2)(void); /* NULL before glibc 2.33 */
} tn_next_allocator;

extern tn_next_allocator tn_next;

bool tn_find_next(void);

/* Finds the functions at the first request, which may come before any constructor, but always
 * before a second thread. Returns false for a request that dlsym makes meanwhile, and dlsym then
 * does without the memory. */
static inline bool tn_next_is_ready(void)
{
    return __builtin_expect(tn_next.malloc != NULL, 1) || tn_find_next();
}

#endif
