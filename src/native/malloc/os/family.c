/* malloc and its family. Each function sends a large request to the core, and any other to the next
 * allocator. That includes a request with a bad argument, so the error is that allocator's own. */
#include "large.h"
#include "os/next.h"
#include "os/platform.h"

#include <errno.h>
#include <malloc.h>
#include <stdlib.h>
#include <string.h>

static void *no_memory(void)
{
    errno = ENOMEM;
    return NULL;
}

TN_EXPORT void *malloc(size_t size)
{
    if (tn_is_for_core(size)) {
        return tn_large_allocate(size, 0, false);
    }
    return tn_next_is_ready() ? tn_next.malloc(size) : no_memory();
}

TN_EXPORT void *calloc(size_t count, size_t width)
{
    size_t size;
    if (!__builtin_mul_overflow(count, width, &size) && tn_is_for_core(size)) {
        return tn_large_allocate(size, 0, true);
    }
    return tn_next_is_ready() ? tn_next.calloc(count, width) : no_memory();
}

TN_EXPORT void free(void *data)
{
    if (__builtin_expect(tn_large_size(data) != 0, 0)) {
        tn_large_free(data);
    } else if (tn_next_is_ready()) {
        tn_next.free(data);
    }
}

/* C23's. Another allocator's own versions would not know the large blocks. */

TN_EXPORT void free_sized(void *data, size_t size)
{
    (void)size;
    free(data);
}

TN_EXPORT void free_aligned_sized(void *data, size_t alignment, size_t size)
{
    (void)alignment, (void)size;
    free(data);
}

TN_EXPORT size_t malloc_usable_size(void *data)
{
    size_t size = tn_large_size(data);
    return size || !data || !tn_next_is_ready() ? size : tn_next.malloc_usable_size(data);
}

/* Moves a block from the core to the next allocator, or the other way. */
static void *cross_over(void *data, size_t size)
{
    void *moved = size ? malloc(size) : NULL; /* glibc's realloc frees for a size of 0 */
    if (data && moved) {
        memcpy(moved, data, tn_min(size, malloc_usable_size(data)));
    }
    if (moved || !size) {
        free(data);
    }
    return moved;
}

TN_EXPORT void *realloc(void *data, size_t size)
{
    bool from_core = tn_large_size(data) != 0, to_core = tn_is_for_core(size);
    if (from_core || to_core) {
        return from_core && to_core ? tn_large_reallocate(data, size) : cross_over(data, size);
    }
    return tn_next_is_ready() ? tn_next.realloc(data, size) : no_memory();
}

TN_EXPORT void *reallocarray(void *data, size_t count, size_t width)
{
    size_t size;
    return __builtin_mul_overflow(count, width, &size) ? no_memory() : realloc(data, size);
}

static bool is_aligned_for_core(size_t alignment, size_t size)
{
    return tn_is_for_core(size) && alignment >= sizeof(void *) && !(alignment & (alignment - 1));
}

TN_EXPORT void *memalign(size_t alignment, size_t size)
{
    if (is_aligned_for_core(alignment, size)) {
        return tn_large_allocate(size, alignment, false);
    }
    return tn_next_is_ready() ? tn_next.memalign(alignment, size) : no_memory();
}

TN_EXPORT void *aligned_alloc(size_t alignment, size_t size)
{
    if (is_aligned_for_core(alignment, size)) {
        return tn_large_allocate(size, alignment, false);
    }
    return tn_next_is_ready() ? tn_next.aligned_alloc(alignment, size) : no_memory();
}

TN_EXPORT int posix_memalign(void **result, size_t alignment, size_t size)
{
    if (!is_aligned_for_core(alignment, size)) {
        return tn_next_is_ready() ? tn_next.posix_memalign(result, alignment, size) : ENOMEM;
    }
    void *data = tn_large_allocate(size, alignment, false);
    if (data) {
        *result = data;
    }
    return data ? 0 : ENOMEM;
}

TN_EXPORT void *valloc(size_t size)
{
    return memalign(tn_page_size(), size);
}

TN_EXPORT void *pvalloc(size_t size)
{
    size_t rounded = tn_round_up(size, tn_page_size());
    return rounded < size ? no_memory() : valloc(rounded);
}

TN_EXPORT int malloc_trim(size_t keep)
{
    tn_large_trim();
    return tn_next_is_ready() && tn_next.malloc_trim ? tn_next.malloc_trim(keep) : 0;
}
