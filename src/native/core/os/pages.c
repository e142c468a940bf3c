#include "os/pages.h"

#include "common/source.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#define SPACE_TO_GROW ((size_t)256 << 30)

/* A region takes a few mappings while it is being aligned. */
#define MAPPINGS_FOR_A_REGION 4

#define SPARE_MEMORY ((size_t)64 << 20)

static size_t limit_on(int resource)
{
    struct rlimit limit;
    return getrlimit(resource, &limit) == 0 ? limit.rlim_cur : RLIM_INFINITY;
}

size_t tn_address_limit(void)
{
    return tn_min(limit_on(RLIMIT_DATA), limit_on(RLIMIT_AS));
}

/* Returns the number of lines in a file, and reads the number that it starts with. It does not
 * allocate. */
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

int tn_diagnose_mapping_error(int code)
{
    size_t limit;
    bool at_limit = (code == ENOMEM || code == TN_NO_METADATA) &&
                    scan("/proc/sys/vm/max_map_count", &limit) &&
                    scan("/proc/self/maps", NULL) + MAPPINGS_FOR_A_REGION > limit;
    return at_limit ? TN_TOO_MANY_MAPPINGS : code;
}

static void *map_inaccessible(uintptr_t hint, size_t size)
{
    return mmap((void *)hint, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
}

/* Linux fills a gap in the address space from the top. So to leave space for growth, this maps a
 * large range, keeps its bottom and unmaps the rest. Holding the rest would count against
 * RLIMIT_AS. */
int tn_reserve_addresses(size_t size, bool to_grow, uintptr_t *base)
{
    size = tn_round_up(size, tn_page_size());
    if (!to_grow) { /* Neighbours merge, which helps to stay under 65,530 mappings. */
        void *pages = map_inaccessible(0, size);
        if (pages == MAP_FAILED) {
            return errno;
        }
        *base = (uintptr_t)pages;
        if (size % TN_HUGE_PAGE || *base % TN_HUGE_PAGE == 0) {
            return 0;
        }
        (void)munmap(pages, size);
    }
    for (size_t spare = to_grow ? SPACE_TO_GROW : 0;; spare /= 16) {
        size_t span = size + tn_round_up(spare, tn_page_size()) + TN_HUGE_PAGE;
        uintptr_t start = (uintptr_t)map_inaccessible(0, span);
        if ((void *)start != MAP_FAILED) {
            *base = (start + TN_HUGE_PAGE) & ~(TN_HUGE_PAGE - 1);
            (void)munmap((void *)start, *base - start);
            if (*base + size < start + span) {
                (void)munmap((void *)(*base + size), start + span - (*base + size));
            }
            return 0;
        }
        if (spare < TN_HUGE_PAGE) {
            return errno;
        }
    }
}

int tn_reserve_addresses_at(uintptr_t base, size_t size)
{
    void *pages = map_inaccessible(base, size);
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
    uintptr_t first = tn_round_up(*address, tn_page_size()),
              last = (*address + *size) & ~(tn_page_size() - 1);
    *address = first;
    *size = last - first;
    return first < last;
}

void tn_unmap(uintptr_t address, size_t size)
{
    (void)munmap((void *)address, size);
}

/* This bypasses the preloaded madvise, which would write zeros to spilled memory, and may take the
 * allocator's lock. */
bool tn_discard_pages(uintptr_t address, size_t size)
{
    return syscall(SYS_madvise, address, size, MADV_DONTNEED) == 0;
}

void tn_make_read_only(uintptr_t address, size_t size)
{
    (void)mprotect((void *)address, size, PROT_READ);
}

void tn_prefer_huge_pages(uintptr_t address, size_t size)
{
    (void)madvise((void *)address, size, MADV_HUGEPAGE);
}

void tn_prefer_single_pages(uintptr_t address, size_t size)
{
    (void)madvise((void *)address, size, MADV_NOHUGEPAGE);
    (void)madvise((void *)address, size, MADV_RANDOM); /* reading ahead makes large folios too */
}

static bool can_map(size_t size, int access)
{
    void *probe = mmap(NULL, size, access, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    return probe != MAP_FAILED && munmap(probe, size) == 0;
}

/* Copy-on-write pages count against RLIMIT_DATA as soon as they are mapped. The kernel would still
 * map them, but every later malloc would fail. So this tries a mapping of that size, plus a margin.
 * The real pages need no new addresses, so a probe that fails for lack of addresses proves
 * nothing. */
bool tn_copy_on_write_fits(size_t size)
{
    return can_map(size + SPARE_MEMORY, PROT_READ | PROT_WRITE) ||
           (!can_map(size + SPARE_MEMORY, PROT_NONE) && limit_on(RLIMIT_DATA) == RLIM_INFINITY);
}

static size_t status_bytes(const char *status, const char *field)
{
    const char *line = strstr(status, field);
    size_t kib;
    return line && sscanf(line + strlen(field), "%zu", &kib) == 1 ? kib * 1024 : 0;
}

size_t tn_count_resident(uintptr_t address, size_t size)
{
    unsigned char present[2048];
    size_t page = tn_page_size(), count = 0;
    for (size_t left = (size + page - 1) / page, pages; left; left -= pages) {
        pages = tn_min(left, sizeof present);
        bool known = mincore((void *)address, pages * page, present) == 0;
        for (size_t each = 0; known && each < pages; each++) {
            count += present[each] & 1;
        }
        address += pages * page;
    }
    return count * page;
}

bool tn_read_resident(tn_resident *resident)
{
    char status[4096] = "";
    int file = open("/proc/self/status", O_RDONLY | O_CLOEXEC);
    if (file < 0) {
        return false;
    }
    bool known = read(file, status, sizeof status - 1) > 0;
    (void)close(file);
    resident->total = status_bytes(status, "\nVmRSS:");
    resident->in_files = status_bytes(status, "\nRssFile:") + status_bytes(status, "\nRssShmem:");
    resident->peak = status_bytes(status, "\nVmHWM:");
    return known;
}
