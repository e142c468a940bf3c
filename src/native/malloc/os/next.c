#include "os/next.h"

#include <dlfcn.h>

tn_next_allocator tn_next;

#define FIND(name) (*(void **)&tn_next.name = dlsym(RTLD_NEXT, #name))

bool tn_find_next(void)
{
    static volatile bool started;
    if (started) {
        return false;
    }
    started = true;
    FIND(free);
    FIND(calloc);
    FIND(realloc);
    FIND(memalign);
    FIND(aligned_alloc);
    FIND(posix_memalign);
    FIND(malloc_usable_size);
    FIND(malloc_trim);
    FIND(mallinfo);
    if (!FIND(mallinfo2)) {
        (void)dlerror(); /* so that the program does not find this error */
    }
    return FIND(malloc) != NULL;
}
