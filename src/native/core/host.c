#include "host.h"

#include "faults.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>

/* The size from which NumPy's own allocator asks for huge pages. */
#define HUGE_PAGES_FROM ((size_t)4 << 20)

#define ROOM_TO_GROW ((size_t)256 << 30)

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

/* Makes claimed addresses usable, or gives them up. They end a region that starts at `base`. */
static int make_writable(uintptr_t base, uintptr_t address, size_t size)
{
    bool on_purpose = tn_fault_due();
    if (on_purpose || mprotect((void *)address, size, PROT_READ | PROT_WRITE) != 0) {
        int code = on_purpose ? ENOMEM : errno;
        (void)munmap((void *)address, size);
        return code;
    }
    size_t whole = address + size - base;
    if (whole >= HUGE_PAGES_FROM) {
        (void)madvise((void *)base, whole, MADV_HUGEPAGE); /* a hint: the kernel may lack them */
    }
    return 0;
}

static int host_acquire(tn_source *source, size_t size, bool to_grow, uintptr_t *base)
{
    (void)source;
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
    .cache_limit = (size_t)256 << 20,
    .on_host = true,
    .acquire = host_acquire,
    .release = host_release,
    .extend = host_extend,
    .purge = host_purge,
    .abandon = host_abandon,
};
