/* Device memory. An address is a reservation that faults when the host touches it; the bytes live
 * in a second mapping. */
#include "simulator.h"

#include <string.h>
#include <sys/mman.h>

#define POISON 0xA5

typedef struct allocation {
    CUcontext context;
    CUdeviceptr address;
    size_t size;
    char *bytes;
    struct allocation *next;
} allocation;

static allocation *allocations;

void *sim_resolve(CUcontext context, CUdeviceptr address, size_t size)
{
    for (allocation *each = allocations; each; each = each->next) {
        size_t offset = address - each->address;
        if (each->context == context && offset < each->size && size <= each->size - offset) {
            return each->bytes + offset;
        }
    }
    return NULL;
}

static void *map(size_t size, int protection)
{
    void *pages = mmap(NULL, size, protection, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (pages == MAP_FAILED) {
        abort(); /* the host's trouble must not pass for the device's */
    }
    return pages;
}

CUresult cuMemAlloc(CUdeviceptr *address, size_t size)
{
    CUcontext context;
    SIM_CALL(&context);
    if (size == 0 || size > SIM_CAPACITY - context->used) {
        return size ? CUDA_ERROR_OUT_OF_MEMORY : CUDA_ERROR_INVALID_VALUE;
    }
    allocation *made = malloc(sizeof *made);
    if (!made) {
        abort();
    }
    *address = (CUdeviceptr)map(size, PROT_NONE);
    *made = (allocation){context, *address, size, map(size, PROT_READ | PROT_WRITE), allocations};
    memset(made->bytes, POISON, size);
    allocations = made;
    context->used += size;
    return CUDA_SUCCESS;
}

CUresult cuMemFree(CUdeviceptr address)
{
    CUcontext context;
    SIM_CALL(&context);
    for (allocation **link = &allocations; *link; link = &(*link)->next) {
        allocation *each = *link;
        if (each->address == address && each->context == context) {
            *link = each->next;
            context->used -= each->size;
            munmap((void *)each->address, each->size);
            munmap(each->bytes, each->size);
            free(each);
            return CUDA_SUCCESS;
        }
    }
    return CUDA_ERROR_INVALID_VALUE;
}

CUresult cuMemGetInfo(size_t *available, size_t *total)
{
    CUcontext context;
    SIM_CALL(&context);
    *available = SIM_CAPACITY - context->used;
    *total = SIM_CAPACITY;
    return CUDA_SUCCESS;
}

static CUresult copy(void *to, const void *from, size_t size)
{
    if (!to || !from) {
        return CUDA_ERROR_INVALID_VALUE;
    }
    memcpy(to, from, size);
    return CUDA_SUCCESS;
}

CUresult cuMemcpyHtoD(CUdeviceptr to, const void *from, size_t size)
{
    CUcontext context;
    SIM_CALL(&context);
    return copy(sim_resolve(context, to, size), from, size);
}

CUresult cuMemcpyDtoH(void *to, CUdeviceptr from, size_t size)
{
    CUcontext context;
    SIM_CALL(&context);
    return copy(to, sim_resolve(context, from, size), size);
}
