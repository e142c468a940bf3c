#include "source.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

/* The size from which NumPy's own allocator asks for huge pages. */
#define HUGE_PAGES_FROM ((size_t)4 << 20)

static int host_acquire(tn_source *source, size_t size, uintptr_t *base)
{
    (void)source;
    void *pages = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (pages == MAP_FAILED) {
        return errno;
    }
    if (size >= HUGE_PAGES_FROM) {
        (void)madvise(pages, size, MADV_HUGEPAGE); /* a hint: the kernel may lack them */
    }
    *base = (uintptr_t)pages;
    return 0;
}

static void host_release(tn_source *source, uintptr_t base, size_t size)
{
    (void)source;
    if (munmap((void *)base, size) != 0) {
        /* Splitting a mapping fails at vm.max_map_count. The pages can still go back. */
        (void)madvise((void *)base, size, MADV_DONTNEED);
    }
}

static void host_purge(tn_source *source, uintptr_t address, size_t size)
{
    (void)source;
    uintptr_t mask = (uintptr_t)sysconf(_SC_PAGESIZE) - 1;
    uintptr_t end = address + size;
    uintptr_t first = (address + mask) & ~mask;
    uintptr_t last = end & ~mask;

    /* madvise refuses locked pages. */
    if (first >= last || madvise((void *)first, last - first, MADV_DONTNEED) != 0) {
        memset((void *)address, 0, size);
        return;
    }
    memset((void *)address, 0, first - address);
    memset((void *)last, 0, end - last);
}

tn_source tn_host_source = {
    .alignment = 64,
    .cache_limit = (size_t)256 << 20,
    .acquire = host_acquire,
    .release = host_release,
    .purge = host_purge,
};
