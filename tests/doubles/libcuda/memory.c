/* Device and pinned memory. Device addresses come from one reservation that faults when the host
 * touches it, and their bytes live in other mappings. Freeing waits for nothing. */
#include "simulator.h"

#include <string.h>
#include <sys/mman.h>

#define ARENA_SIZE ((size_t)16 << 30)
#define PAGE ((size_t)4096)

typedef struct allocation {
    CUcontext owner;
    uintptr_t address;
    size_t size;
    char *bytes;
    uint64_t born; /* addresses are reused, and older work must not reach the new tenant */
    struct allocation *next;
} allocation;

static uintptr_t arena;
static allocation *on_device, *pinned; /* the first in order of address */
static size_t pinned_bytes;

static size_t mebibytes(const char *name, long otherwise)
{
    long count = sim_setting(name, otherwise);
    return (size_t)(count < INT32_MAX ? count : INT32_MAX) << 20;
}

size_t sim_used_here(CUcontext context)
{
    return context->references ? mebibytes("TENURE_SIM_CONTEXT_MIB", 0) + context->used : 0;
}

size_t sim_used_by_others(void)
{
    return mebibytes("TENURE_SIM_OTHERS_MIB", 0);
}

size_t sim_available(CUcontext context)
{
    size_t used = sim_used_here(context) + sim_used_by_others();
    return used < SIM_CAPACITY ? SIM_CAPACITY - used : 0;
}

static bool in_arena(const void *address)
{
    return arena && (uintptr_t)address - arena < ARENA_SIZE;
}

static allocation **list_of(sim_space space)
{
    return space == SIM_DEVICE ? &on_device : &pinned;
}

/* The link to the allocation that holds `address`, or to the NULL that ends its list. */
static allocation **link_to(const void *address)
{
    allocation **link = in_arena(address) ? &on_device : &pinned;
    while (*link && (uintptr_t)address - (*link)->address >= (*link)->size) {
        link = &(*link)->next;
    }
    return link;
}

sim_space sim_space_of(const void *address)
{
    return in_arena(address) ? SIM_DEVICE : *link_to(address) ? SIM_PINNED : SIM_PAGEABLE;
}

void *sim_resolve(CUcontext context, const void *address, size_t size)
{
    allocation *found = *link_to(address);
    if (!found || found->born > sim_now()) {
        return NULL;
    }
    size_t offset = (uintptr_t)address - found->address;
    bool reachable = !context || found->owner == context || !in_arena(address);
    return reachable && size <= found->size - offset ? found->bytes + offset : NULL;
}

long sim_count_allocations(sim_space space)
{
    long count = 0;
    for (allocation *each = *list_of(space); each; each = each->next) {
        count++;
    }
    return count;
}

static void *map(size_t size, int protection)
{
    void *pages = mmap(NULL, size, protection, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (pages == MAP_FAILED) {
        sim_complain("the host cannot map %zu bytes", size); /* not the device's trouble */
        abort();
    }
    return pages;
}

/* Links in poisoned bytes, whose address is their own until the caller gives them another. */
static allocation *insert(allocation **link, size_t size)
{
    char *bytes = map(size, PROT_READ | PROT_WRITE);
    madvise(bytes, size, MADV_HUGEPAGE); /* or page faults are most of a sweep's time */
    memset(bytes, SIM_POISON, size);
    allocation *made = sim_calloc(sizeof *made);
    *made = (allocation){sim_current(), (uintptr_t)bytes, size, bytes, sim_now(), *link};
    return *link = made;
}

static void discard(allocation **link)
{
    allocation *each = *link;
    *link = each->next;
    *(in_arena((void *)each->address) ? &each->owner->used : &pinned_bytes) -= each->size;
    munmap(each->bytes, each->size);
    free(each);
}

void sim_free_owned(CUcontext owner)
{
    for (sim_space space = SIM_PINNED; space <= SIM_DEVICE; space++) {
        for (allocation **link = list_of(space); *link;) {
            if ((*link)->owner == owner) {
                discard(link);
            } else {
                link = &(*link)->next;
            }
        }
    }
}

/* Whole pages, and one more so that running off the end never lands in a neighbour. */
static size_t span(size_t size)
{
    return (size + 2 * PAGE - 1) / PAGE * PAGE;
}

CUresult cuMemAlloc(CUdeviceptr *address, size_t size)
{
    SIM_CALL(sim_current(), SIM_IN_CONTEXT | SIM_UNSAFE);
    if (size == 0 || size > sim_available(sim_current())) {
        return size ? CUDA_ERROR_OUT_OF_MEMORY : CUDA_ERROR_INVALID_VALUE;
    }
    if (!arena) {
        arena = (uintptr_t)map(ARENA_SIZE, PROT_NONE);
    }
    uintptr_t gap = arena;
    allocation **link = &on_device;
    for (; *link && (*link)->address - gap < span(size); link = &(*link)->next) {
        gap = (*link)->address + span((*link)->size);
    }
    if (gap + span(size) > arena + ARENA_SIZE) {
        return CUDA_ERROR_OUT_OF_MEMORY;
    }
    *address = insert(link, size)->address = gap;
    sim_current()->used += size;
    return CUDA_SUCCESS;
}

CUresult cuMemFree(CUdeviceptr address)
{
    SIM_CALL(sim_current(), SIM_IN_CONTEXT | SIM_RELEASES | SIM_UNSAFE);
    allocation **link = link_to((void *)address);
    if (!in_arena((void *)address) || !*link || (*link)->address != address ||
        (*link)->owner != sim_current()) {
        return CUDA_ERROR_INVALID_VALUE;
    }
    discard(link);
    return CUDA_SUCCESS;
}

CUresult cuMemGetInfo(size_t *available, size_t *total)
{
    SIM_CALL(sim_current(), SIM_IN_CONTEXT);
    *available = sim_available(sim_current());
    *total = SIM_CAPACITY;
    return CUDA_SUCCESS;
}

CUresult cuMemHostAlloc(void **address, size_t size, unsigned int flags)
{
    SIM_CALL(sim_current(), SIM_IN_CONTEXT | SIM_UNSAFE);
    if (flags != (CU_MEMHOSTALLOC_PORTABLE | CU_MEMHOSTALLOC_DEVICEMAP)) {
        return sim_unmodelled(__func__, "any choice of flags but PORTABLE | DEVICEMAP");
    }
    size_t limit = mebibytes("TENURE_SIM_PINNED_MIB", 512);
    if (size == 0 || size > limit || pinned_bytes > limit - size) {
        return size ? CUDA_ERROR_OUT_OF_MEMORY : CUDA_ERROR_INVALID_VALUE;
    }
    *address = insert(&pinned, size)->bytes;
    pinned_bytes += size;
    return CUDA_SUCCESS;
}

/* Any context may free it, since it is portable. */
CUresult cuMemFreeHost(void *address)
{
    SIM_CALL(sim_current(), SIM_IN_CONTEXT | SIM_RELEASES | SIM_UNSAFE);
    allocation **link = link_to(address);
    if (!*link || (*link)->bytes != address) {
        return CUDA_ERROR_INVALID_VALUE;
    }
    discard(link);
    return CUDA_SUCCESS;
}

bool sim_is_mapped(const void *address, size_t size)
{
    size_t lead = (uintptr_t)address % PAGE;
    return address && !in_arena(address) && size <= SIZE_MAX / 2 &&
           msync((char *)address - lead, lead + size, MS_ASYNC) == 0;
}
