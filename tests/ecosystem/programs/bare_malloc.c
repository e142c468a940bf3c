/* A malloc with only the four functions that glibc requires of a replacement. It never reuses
 * memory. glibc's other functions take its header for the size of an enormous chunk. */
#include <stdatomic.h>
#include <stddef.h>
#include <string.h>

#define TAG ((size_t)1 << 60)

static _Alignas(16) char heap[1 << 30];
static atomic_size_t used;

void *calloc(size_t count, size_t width)
{
    size_t size = count * width, taken = 16 + (size + 15) / 16 * 16;
    size_t start = atomic_fetch_add(&used, taken);
    if (start + taken > sizeof heap) {
        return NULL;
    }
    size_t *data = (size_t *)(heap + start + 16);
    data[-1] = TAG | size << 4;
    return data;
}

void *malloc(size_t size)
{
    return calloc(1, size);
}

void *realloc(void *data, size_t size)
{
    size_t old = data ? (((size_t *)data)[-1] & ~TAG) >> 4 : 0;
    if (data && size <= old) {
        return data;
    }
    void *moved = malloc(size);
    return moved && data ? memcpy(moved, data, old) : moved;
}

void free(void *data)
{
    (void)data;
}
