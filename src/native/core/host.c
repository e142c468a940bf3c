#include "host.h"

#include "faults.h"
#include "malloc_trim.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

/* The size from which NumPy's own allocator asks for huge pages. */
#define HUGE_PAGES_FROM ((size_t)4 << 20)

#define ROOM_TO_GROW ((size_t)256 << 30)

#define MAX_CACHE ((size_t)256 << 20)
#define CACHE_SHARE 32

/* A region takes a few mappings while it is being aligned. */
#define MAPPINGS_FOR_A_REGION 4

static atomic_size_t ram = SIZE_MAX;

static size_t least(size_t a, size_t b)
{
    return a < b ? a : b;
}

static size_t limit_on(int resource)
{
    struct rlimit limit;
    return getrlimit(resource, &limit) == 0 ? limit.rlim_cur : RLIM_INFINITY;
}

/* When malloc fails, or the kernel looks for a process to kill, no one asks Tenure for its cache.
 * So under a limit, the cache is small to begin with. */
static void follow_limits(void)
{
    size_t addresses = least(limit_on(RLIMIT_DATA), limit_on(RLIMIT_AS));
    tn_host_source.tight = addresses != RLIM_INFINITY;
    tn_host_source.cache_limit = least(MAX_CACHE, least(ram, addresses) / CACHE_SHARE);
}

void tn_host_set_ram(size_t size)
{
    ram = size;
    follow_limits();
}

/* Counts the lines of a file, and reads the number that it starts with. It takes no memory. */
static size_t scan(const char *path, size_t *number)
{
    char text[4096];
    size_t lines = 0;
    int file = open(path, O_RDONLY | O_CLOEXEC);
    for (ssize_t count; (count = read(file, text, sizeof text - 1)) > 0;) {
        text[count] = '\0';
        if (number && !lines) {
            *number = strtoul(text, NULL, 10);
        }
        for (const char *end = text; (end = strchr(end, '\n')); end++) {
            lines++;
        }
    }
    (void)close(file);
    return lines;
}

int tn_host_diagnose(int code)
{
    size_t limit;
    bool at_limit = (code == ENOMEM || code == TN_NO_METADATA) &&
                    scan("/proc/sys/vm/max_map_count", &limit) &&
                    scan("/proc/self/maps", NULL) + MAPPINGS_FOR_A_REGION > limit;
    return at_limit ? TN_TOO_MANY_MAPPINGS : code;
}

static void *map_nothing(uintptr_t hint, size_t size)
{
    return mmap((void *)hint, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
}

/* Linux fills a gap from its top. So the room is found and given straight back: it is never held,
 * which would count against RLIMIT_AS. */
int tn_claim_addresses(size_t size, bool to_grow, uintptr_t *base)
{
    size = tn_round_up(size, TN_PAGE);
    if (!to_grow) { /* Neighbours merge into one mapping, of which a process may have 65,530. */
        void *pages = map_nothing(0, size);
        if (pages == MAP_FAILED) {
            return errno;
        }
        *base = (uintptr_t)pages;
        if (size % TN_HUGE_PAGE || *base % TN_HUGE_PAGE == 0) {
            return 0;
        }
        (void)munmap(pages, size);
    }
    for (size_t room = to_grow ? ROOM_TO_GROW : 0;; room /= 16) {
        size_t span = size + tn_round_up(room, TN_PAGE) + TN_HUGE_PAGE;
        uintptr_t start = (uintptr_t)map_nothing(0, span);
        if ((void *)start != MAP_FAILED) {
            *base = (start + TN_HUGE_PAGE) & ~(TN_HUGE_PAGE - 1);
            (void)munmap((void *)start, *base - start);
            if (*base + size < start + span) {
                (void)munmap((void *)(*base + size), start + span - (*base + size));
            }
            return 0;
        }
        if (room < TN_HUGE_PAGE) {
            return errno;
        }
    }
}

int tn_claim_addresses_at(uintptr_t base, size_t size)
{
    void *pages = map_nothing(base, size);
    if (pages == MAP_FAILED) {
        return errno;
    }
    if ((uintptr_t)pages != base) {
        (void)munmap(pages, size);
        return EEXIST;
    }
    return 0;
}

bool tn_whole_pages(uintptr_t *address, size_t *size)
{
    uintptr_t first = tn_round_up(*address, TN_PAGE), last = (*address + *size) & ~(TN_PAGE - 1);
    *address = first;
    *size = last - first;
    return first < last;
}

static void prefer_huge_pages(uintptr_t base, size_t size)
{
    if (size >= HUGE_PAGES_FROM) {
        (void)madvise((void *)base, size, MADV_HUGEPAGE); /* a hint: the kernel may lack them */
    }
}

/* Makes claimed addresses usable, or gives them up. They end a region that starts at `base`. */
static int make_writable(uintptr_t base, uintptr_t address, size_t size)
{
    bool on_purpose = tn_should_inject_fault();
    if (on_purpose || mprotect((void *)address, size, PROT_READ | PROT_WRITE) != 0) {
        int code = on_purpose ? ENOMEM : errno;
        (void)munmap((void *)address, size);
        return code;
    }
    prefer_huge_pages(base, address + size - base);
    return 0;
}

uintptr_t tn_host_remap(uintptr_t base, size_t size, size_t new_size)
{
    void *pages = mremap((void *)base, size, new_size, MREMAP_MAYMOVE);
    if (pages == MAP_FAILED) {
        return 0;
    }
    prefer_huge_pages((uintptr_t)pages, new_size);
    return (uintptr_t)pages;
}

static int host_acquire(tn_source *source, size_t size, bool to_grow, uintptr_t *base)
{
    (void)source;
    follow_limits();
    tn_trim_malloc_after(size);
    int code = tn_claim_addresses(size, to_grow, base);
    return code ? code : make_writable(*base, *base, size);
}

static int host_extend(tn_source *source, uintptr_t base, size_t size, size_t new_size)
{
    (void)source;
    uintptr_t end = base + tn_round_up(size, TN_PAGE);
    size_t more = base + tn_round_up(new_size, TN_PAGE) - end;
    int code = more ? tn_claim_addresses_at(end, more) : 0;
    return code || !more ? code : make_writable(base, end, more);
}

static void host_abandon(tn_source *source, uintptr_t address, size_t size)
{
    (void)source;
    if (tn_whole_pages(&address, &size)) {
        (void)madvise((void *)address, size, MADV_DONTNEED);
    }
}

static void host_release(tn_source *source, uintptr_t base, size_t size)
{
    if (munmap((void *)base, size) != 0) {
        /* Splitting a mapping fails at vm.max_map_count. The pages can still go back. */
        host_abandon(source, base, size);
    }
}

static void host_purge(tn_source *source, uintptr_t address, size_t size)
{
    (void)source;
    uintptr_t first = address;
    size_t length = size;
    /* madvise refuses locked pages. */
    if (!tn_whole_pages(&first, &length) || madvise((void *)first, length, MADV_DONTNEED) != 0) {
        memset((void *)address, 0, size);
        return;
    }
    memset((void *)address, 0, first - address);
    memset((void *)(first + length), 0, address + size - (first + length));
}

tn_source tn_host_source = {
    .alignment = 64,
    .granule = TN_PAGE,
    .cache_limit = MAX_CACHE,
    .on_host = true,
    .acquire = host_acquire,
    .release = host_release,
    .extend = host_extend,
    .purge = host_purge,
    .abandon = host_abandon,
};
