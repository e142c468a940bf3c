/* What the core and libtenure_malloc.so know of each other. */
#ifndef TN_PRELOAD_H
#define TN_PRELOAD_H

#include "common/base.h"

/* The allocator that the process would use without Tenure. */
typedef struct {
    void *(*malloc)(size_t size);
    void *(*calloc)(size_t count, size_t width);
    void *(*realloc)(void *data, size_t size);
    int (*trim)(size_t keep); /* may be NULL */
} tn_system_allocator;

/* Serves the large requests. The memory is aligned to TN_MALLOC_ALIGNMENT. */
typedef struct {
    /* Runs once, before Python starts, and returns false without memory. `next` is NULL if no
     * request will come, because the program calls another malloc. */
    bool (*start)(const tn_system_allocator *next);
    void *(*allocate)(size_t size, bool zeroed);
    void *(*reallocate)(void *data, size_t size);
    void (*free)(void *data);
    void (*trim)(void);
    /* Returns whether an address is in spilled memory. If so, it zeroes `size` bytes there. */
    bool (*zero_if_spilled)(void *address, size_t size);
} tn_malloc_backend;

#define TN_MALLOC_ALIGNMENT ((size_t)64)

/* The name of the core's tn_malloc_backend. */
#define TN_MALLOC_BACKEND "tn_preload_backend"

#endif
