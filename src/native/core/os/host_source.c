#include "os/host_source.h"

#include "common/faults.h"
#include "os/malloc_trim.h"
#include "os/pages.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>

/* The size from which NumPy's own allocator asks for huge pages. */
#define HUGE_PAGE_THRESHOLD ((size_t)4 << 20)

#define MAX_CACHE ((size_t)256 << 20)
#define CACHE_SHARE 32

static atomic_size_t ram = SIZE_MAX;

/* Tenure gets no chance to free its cache when malloc fails, or when the kernel looks for a process
 * to kill. So if the process has a limit, the cache is kept small from the start. */
static void follow_limits(void)
{
    size_t addresses = tn_address_limit();
    tn_host_source.limited = addresses != SIZE_MAX;
    tn_host_source.cache_limit = tn_min(MAX_CACHE, tn_min(ram, addresses) / CACHE_SHARE);
}

void tn_host_set_ram(size_t size)
{
    ram = size;
    follow_limits();
}

size_t tn_host_ram(void)
{
    return ram;
}

static void prefer_huge_pages(uintptr_t base, size_t size)
{
    if (size >= HUGE_PAGE_THRESHOLD) {
        tn_prefer_huge_pages(base, size);
    }
}

/* Makes reserved addresses writable, or unmaps them on failure. They are the end of a region that
 * starts at `base`. */
static int make_writable(uintptr_t base, uintptr_t address, size_t size)
{
    bool injected = tn_should_inject_fault();
    if (injected || mprotect((void *)address, size, PROT_READ | PROT_WRITE) != 0) {
        int code = injected ? ENOMEM : errno;
        tn_unmap(address, size);
        return code;
    }
    prefer_huge_pages(base, address + size - base);
    return 0;
}

static uintptr_t host_remap(uintptr_t base, size_t size, size_t new_size)
{
    void *pages = mremap((void *)base, size, new_size, MREMAP_MAYMOVE);
    if (pages == MAP_FAILED) {
        return 0;
    }
    prefer_huge_pages((uintptr_t)pages, new_size);
    return (uintptr_t)pages;
}

uintptr_t (*tn_host_remap)(uintptr_t base, size_t size, size_t new_size) = host_remap;

static int host_acquire(tn_source *source, size_t size, bool to_grow, uintptr_t *base)
{
    (void)source;
    follow_limits();
    tn_trim_malloc_after(size);
    int code = tn_reserve_addresses(size, to_grow, base);
    return code ? code : make_writable(*base, *base, size);
}

static int host_extend(tn_source *source, uintptr_t base, size_t size, size_t new_size)
{
    (void)source;
    uintptr_t end = base + tn_round_up(size, tn_page_size());
    size_t more = base + tn_round_up(new_size, tn_page_size()) - end;
    int code = more ? tn_reserve_addresses_at(end, more) : 0;
    return code || !more ? code : make_writable(base, end, more);
}

static void host_abandon(tn_source *source, uintptr_t address, size_t size)
{
    (void)source;
    if (tn_whole_pages(&address, &size)) {
        tn_discard_pages(address, size);
    }
}

static void host_release(tn_source *source, uintptr_t base, size_t size)
{
    if (munmap((void *)base, size) != 0) {
        /* Splitting a mapping fails at vm.max_map_count, but the pages can still be returned. */
        host_abandon(source, base, size);
    }
}

static void host_purge(tn_source *source, uintptr_t address, size_t size)
{
    (void)source;
    uintptr_t first = address;
    size_t length = size;
    /* madvise fails on locked pages. */
    if (!tn_whole_pages(&first, &length) || !tn_discard_pages(first, length)) {
        memset((void *)address, 0, size);
        return;
    }
    memset((void *)address, 0, first - address);
    memset((void *)(first + length), 0, address + size - (first + length));
}

tn_source tn_host_source = {
    .alignment = 64,
    .cache_limit = MAX_CACHE,
    .on_host = true,
    .acquire = host_acquire,
    .release = host_release,
    .extend = host_extend,
    .purge = host_purge,
    .abandon = host_abandon,
};

__attribute__((constructor)) static void read_page_size(void)
{
    tn_host_source.granule = tn_page_size();
}
