/* Modules and launches. Loading picks code from the real fatbin as a driver would. */
#include "simulator.h"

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

/* The handle of each kernel, whose object is the kernel's number. */
typedef struct {
    CUfunction functions[SIM_KERNELS];
} loaded;

static CUmodule load(CUcontext context)
{
    loaded made;
    for (int kernel = 0; kernel < SIM_KERNELS; kernel++) {
        made.functions[kernel] = sim_create(SIM_FUNCTION, context, &kernel, sizeof kernel);
    }
    return sim_create(SIM_MODULE, context, &made, sizeof made);
}

CUresult cuModuleLoadData(CUmodule *module, const void *image)
{
    SIM_CALL(sim_current(), SIM_IN_CONTEXT | SIM_UNSAFE);
    const fatbin_header *fatbin = image;
    if (!fatbin || fatbin->magic != FATBIN_MAGIC) {
        return CUDA_ERROR_INVALID_IMAGE;
    }
    const char *at = (const char *)image + fatbin->header_size;
    for (const char *end = at + fatbin->size; at < end;) {
        const entry_header *entry = (const entry_header *)at;
        if (entry->header_size < sizeof *entry) {
            return CUDA_ERROR_INVALID_IMAGE;
        }
        if (runs_here(entry)) {
            *module = load(sim_current());
            return CUDA_SUCCESS;
        }
        at += entry->header_size + entry->size;
    }
    return CUDA_ERROR_NO_BINARY_FOR_GPU;
}

CUresult cuModuleUnload(CUmodule module)
{
    SIM_CALL(sim_current(), SIM_IN_CONTEXT | SIM_RELEASES);
    if (sim_owner(SIM_MODULE, module) != sim_current()) {
        return CUDA_ERROR_INVALID_HANDLE;
    }
    loaded *found = sim_find(SIM_MODULE, module);
    for (int kernel = 0; kernel < SIM_KERNELS; kernel++) {
        sim_destroy(SIM_FUNCTION, found->functions[kernel]);
    }
    sim_destroy(SIM_MODULE, module);
    return CUDA_SUCCESS;
}

CUresult cuModuleGetFunction(CUfunction *function, CUmodule module, const char *name)
{
    SIM_CALL(sim_current(), SIM_IN_CONTEXT);
    if (sim_owner(SIM_MODULE, module) != sim_current()) {
        return CUDA_ERROR_INVALID_HANDLE;
    }
    int kernel = sim_kernel_named(name);
    if (kernel < 0) {
        return CUDA_ERROR_NOT_FOUND;
    }
    *function = ((loaded *)sim_find(SIM_MODULE, module))->functions[kernel];
    return CUDA_SUCCESS;
}

CUresult cuLaunchKernel(CUfunction function, unsigned int grid_x, unsigned int grid_y,
                        unsigned int grid_z, unsigned int block_x, unsigned int block_y,
                        unsigned int block_z, unsigned int shared_bytes, CUstream stream,
                        void **arguments, void **extra)
{
    SIM_CALL(sim_current(), SIM_IN_CONTEXT);
    if (sim_owner(SIM_FUNCTION, function) != sim_current() ||
        sim_stream_context(stream) != sim_current()) {
        return CUDA_ERROR_INVALID_HANDLE;
    }
    if (grid_y != 1 || grid_z != 1 || block_y != 1 || block_z != 1) {
        return sim_unmodelled(__func__, "a grid or a block with a y or a z");
    }
    if (shared_bytes || extra) {
        return sim_unmodelled(__func__, extra ? "`extra`" : "shared memory");
    }
    if (grid_x == 0 || grid_x > INT32_MAX || block_x == 0 || block_x > 1024 || !arguments) {
        return CUDA_ERROR_INVALID_VALUE;
    }
    int kernel = *(int *)sim_find(SIM_FUNCTION, function);
    SIM_TRY(sim_admit_work(sim_stream_of(stream)));
    sim_launch(sim_stream_of(stream), kernel, grid_x, block_x, arguments);
    return CUDA_SUCCESS;
}
