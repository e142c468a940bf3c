#include "os/malloc_meter.h"

#include <dlfcn.h>
#include <stdlib.h>

#define CACHED_SIZES 64
#define MORE_THAN_CACHED 32
#define LARGER_THAN_CACHED 4096

/* Frees more chunks of `size` than the cache holds, each cut from a request for `request` bytes. */
static void offer_chunks(size_t size, size_t request)
{
    void *volatile chunks[MORE_THAN_CACHED];
    for (int each = 0; each < MORE_THAN_CACHED; each++) {
        chunks[each] = malloc(request);
        chunks[each] = realloc(chunks[each], size);
    }
    for (int each = 0; each < MORE_THAN_CACHED; each++) {
        free(chunks[each]);
    }
}

/* glibc counts the chunks in a thread's cache as in use, which could hide a leak of 240 KB. Filling
 * the cache makes its size the same at every reading.
 *
 * In a fragmented heap, every plain request can get a chunk of the next size, whose rest is too
 * small to split off. A chunk that realloc cuts from a large one is exact. But realloc need not
 * shrink a chunk, so both kinds are offered. */
static void fill_thread_cache(void)
{
    for (size_t bin = 0; bin < CACHED_SIZES; bin++) {
        size_t size = 24 + 16 * bin;
        offer_chunks(size, size);
        offer_chunks(size, LARGER_THAN_CACHED);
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
