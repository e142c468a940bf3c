/* Serves the large requests that libtenure_malloc.so takes from malloc and its family. */
#include "allocator/allocator.h"
#include "allocator/file_source.h"
#include "allocator/place.h"
#include "allocator/tracer.h"
#include "common/faults.h"
#include "common/preload.h"
#include "lines/running.h"
#include "os/lock.h"
#include "run/limit.h"
#include "run/record.h"

static bool start(const tn_system_allocator *next)
{
    if (next) {
        tn_libc = *next;
    }
    if (!tn_open_host_places()) {
        return false;
    }
    tn_join_limit();
    tn_record_start();
    tn_lock();
    tn_malloc_account = tn_ledger_open(tn_host_place, tn_host_place->root, SIZE_MAX);
    tn_unlock();
    return tn_malloc_account != NULL;
}

static void *result(uintptr_t address, const tn_failure *failure)
{
    if (!address) {
        tn_explain_failure(failure);
    }
    return (void *)address;
}

static void *allocate(size_t size, bool zeroed)
{
    tn_failure failure;
    tn_request request = {.account = tn_malloc_account, .size = size, .zeroed = zeroed};
    request.site = tn_tracing() ? tn_running_site() : 0;
    return result(tn_allocate(&request, &failure), &failure);
}

static void *reallocate(void *data, size_t size)
{
    tn_failure failure;
    tn_request request = {.account = tn_malloc_account, .size = size};
    return result(tn_reallocate(&request, (uintptr_t)data, &failure), &failure);
}

static void release(void *data)
{
    tn_free(tn_host_place, (uintptr_t)data);
}

static void trim(void)
{
    tn_lock();
    tn_flush_frees();
    tn_trim_place(tn_host_place);
    tn_unlock();
}

static bool zero_if_spilled(void *data, size_t size)
{
    uintptr_t address = (uintptr_t)data;
    tn_lock();
    const tn_pool *spill = tn_host_place->root->spill;
    const tn_region *region = spill ? tn_pool_region_at(spill, address) : NULL;
    size = region ? tn_min(size, region->first.address + region->size - address) : 0;
    tn_unlock();
    tn_file_zero(address, size);
    return region != NULL;
}

const tn_malloc_backend tn_preload_backend = {start,   allocate, reallocate,
                                              release, trim,     zero_if_spilled};
