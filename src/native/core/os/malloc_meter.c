#include "os/malloc_meter.h"

#include <dlfcn.h>
#include <malloc.h>
#include <stdlib.h>

#define CACHED_SIZES 64
#define MORE_THAN_CACHED 32
#define SMALLEST_CHUNK 32

/* glibc hands out a whole free chunk if the rest would be too small to use. In a fragmented heap,
 * every request of one size can get such a chunk, which is then cached under the next size.
 * Shrinking a chunk by enough always splits it. */
static void *malloc_exactly(size_t size)
{
    void *volatile chunk = malloc(size);
    if (malloc_usable_size(chunk) <= size) {
        return chunk;
    }
    free(chunk);
    chunk = malloc(size + SMALLEST_CHUNK);
    return realloc(chunk, size);
}

/* glibc counts the chunks in a thread's cache as in use, which could hide a leak of 240 KB. Filling
 * the cache makes its size the same at every reading. */
static void fill_thread_cache(void)
{
    for (size_t bin = 0; bin < CACHED_SIZES; bin++) {
        void *volatile chunks[MORE_THAN_CACHED];
        for (int each = 0; each < MORE_THAN_CACHED; each++) {
            chunks[each] = malloc_exactly(24 + 16 * bin);
        }
        for (int each = 0; each < MORE_THAN_CACHED; each++) {
            free(chunks[each]);
        }
    }
}

int64_t tn_malloc_in_use(void)
{
    static size_t (*sanitizer)(void);
    static tn_wide_info (*wide)(void);
    static tn_narrow_info (*narrow)(void);
    static int64_t total;
    if (!narrow) {
        *(void **)&sanitizer = dlsym(RTLD_DEFAULT, "__sanitizer_get_current_allocated_bytes");
        *(void **)&wide = dlsym(RTLD_DEFAULT, "mallinfo2");
        *(void **)&narrow = dlsym(RTLD_DEFAULT, "mallinfo");
    }
    if (sanitizer) {
        return (int64_t)sanitizer();
    }
    fill_thread_cache();
    if (wide) {
        tn_wide_info info = wide();
        total = (int64_t)(info.uordblks + info.hblkhd);
    } else if (narrow) { /* its count wraps around, so only the changes are added up */
        tn_narrow_info info = narrow();
        total += (int32_t)(info.uordblks + info.hblkhd - (uint32_t)total);
    }
    return total;
}
