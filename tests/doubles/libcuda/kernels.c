/* Modules and launches. Loading picks code from the real fatbin as a driver would; a launch runs
 * the kernel's source, compiled for the host, once for each thread of the grid. */
#include "simulator.h"

#include <stdbool.h>
#include <string.h>

static struct {
    unsigned int x;
} gridDim, blockDim, blockIdx, threadIdx;

#include "kernels.cu"

#define FATBIN_MAGIC 0xBA55ED50u
enum { PTX = 1, CUBIN = 2 };

typedef struct {
    uint32_t magic;
    uint16_t version, header_size;
    uint64_t size;
} fatbin_header;

typedef struct {
    uint16_t kind, version;
    uint32_t header_size;
    uint64_t size;
    uint32_t unread[3], architecture;
} entry_header;

/* A cubin runs on its own major from its own minor on; PTX runs on anything as new. */
static bool runs_here(const entry_header *entry)
{
    uint32_t device = (uint32_t)sim_architecture();
    bool same_major = entry->architecture / 10 == device / 10;
    return entry->architecture <= device &&
           (entry->kind == PTX || (entry->kind == CUBIN && same_major));
}

/* A module, and its one function, are known by their context. */
CUresult cuModuleLoadData(CUmodule *module, const void *image)
{
    CUcontext context;
    SIM_CALL(&context);
    const fatbin_header *fatbin = image;
    if (fatbin->magic != FATBIN_MAGIC) {
        return CUDA_ERROR_INVALID_IMAGE;
    }
    const char *at = (const char *)image + fatbin->header_size;
    for (const char *end = at + fatbin->size; at < end;) {
        const entry_header *entry = (const entry_header *)at;
        if (runs_here(entry)) {
            *module = (CUmodule)context;
            return CUDA_SUCCESS;
        }
        at += entry->header_size + entry->size;
    }
    return CUDA_ERROR_NO_BINARY_FOR_GPU;
}

CUresult cuModuleGetFunction(CUfunction *function, CUmodule module, const char *name)
{
    CUcontext context;
    SIM_CALL(&context);
    *function = (CUfunction)module;
    return strcmp(name, "tn_fill") == 0 ? CUDA_SUCCESS : CUDA_ERROR_NOT_FOUND;
}

CUresult cuLaunchKernel(CUfunction function, unsigned int grid_x, unsigned int grid_y,
                        unsigned int grid_z, unsigned int block_x, unsigned int block_y,
                        unsigned int block_z, unsigned int shared_bytes, CUstream stream,
                        void **arguments, void **extra)
{
    CUcontext context;
    SIM_CALL(&context);
    if (function != (CUfunction)context || stream) {
        return CUDA_ERROR_INVALID_HANDLE;
    }
    if (grid_x == 0 || grid_x > INT32_MAX || block_x == 0 || block_x > 1024) {
        return CUDA_ERROR_INVALID_VALUE;
    }
    if (grid_y != 1 || grid_z != 1 || block_y != 1 || block_z != 1 || shared_bytes || extra) {
        return CUDA_ERROR_NOT_SUPPORTED;
    }

    CUdeviceptr address = *(CUdeviceptr *)arguments[0];
    unsigned long long count = *(unsigned long long *)arguments[1];
    unsigned int width = *(unsigned int *)arguments[2];
    void *data = sim_resolve(context, address, count * width);
    if (!data || address % width) {
        context->sticky = CUDA_ERROR_ILLEGAL_ADDRESS; /* as on a GPU, a later call reports it */
        return CUDA_SUCCESS;
    }
    gridDim.x = grid_x;
    blockDim.x = block_x;
    for (blockIdx.x = 0; blockIdx.x < grid_x; blockIdx.x++) {
        for (threadIdx.x = 0; threadIdx.x < block_x; threadIdx.x++) {
            tn_fill(data, count, width, *(unsigned long long *)arguments[3],
                    *(unsigned long long *)arguments[4]);
        }
    }
    return CUDA_SUCCESS;
}
