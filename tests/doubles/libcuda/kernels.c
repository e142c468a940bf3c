/* The plugin's kernels, compiled for the host. Each range that one may touch is checked first. */
#include "simulator.h"

#include <stddef.h>
#include <string.h>

static struct {
    unsigned int x;
} gridDim, blockDim, blockIdx, threadIdx;

#include "kernels.cu"

/* Laid out as a GPU lays out parameters: tests/abi holds each field to the shipped fatbin. */
typedef union {
    struct {
        void *data;
        unsigned long long count;
        unsigned int width;
        unsigned long long low, high;
    } fill;
    struct {
        void *data;
        unsigned long long count, side;
        unsigned int words, above;
    } clear;
    struct {
        void *data;
        unsigned long long count;
        unsigned int expected;
        void *found;
    } check;
} parameters;

typedef struct {
    CUcontext context;
    unsigned int grid, block;
    parameters in;
} launch;

/* Runs `call` once for each thread. The kernels stride over any grid, so a large launch runs as
 * one thread, which walks memory in order and is many times quicker. */
#define OVER_GRID(job, items, call)                                                                \
    if ((items) > 1 << 16 || (uint64_t)(job)->grid * (job)->block > 1 << 16) {                     \
        gridDim.x = blockDim.x = 1;                                                                \
        blockIdx.x = threadIdx.x = 0;                                                              \
        call;                                                                                      \
    } else {                                                                                       \
        gridDim.x = (job)->grid;                                                                   \
        blockDim.x = (job)->block;                                                                 \
        for (blockIdx.x = 0; blockIdx.x < gridDim.x; blockIdx.x++) {                               \
            for (threadIdx.x = 0; threadIdx.x < blockDim.x; threadIdx.x++) {                       \
                call;                                                                              \
            }                                                                                      \
        }                                                                                          \
    }

static size_t times(size_t a, size_t b)
{
    size_t product;
    return __builtin_mul_overflow(a, b, &product) ? SIZE_MAX : product;
}

/* Replaces a kernel's pointer to `count` items of `width` bytes with the host's. */
static CUresult reach(const launch *job, void **pointer, size_t count, size_t width)
{
    if (count == 0) {
        return CUDA_SUCCESS;
    }
    if ((uintptr_t)*pointer % width) {
        return CUDA_ERROR_MISALIGNED_ADDRESS;
    }
    *pointer = sim_resolve(job->context, *pointer, times(count, width));
    return *pointer ? CUDA_SUCCESS : CUDA_ERROR_ILLEGAL_ADDRESS;
}

__attribute__((flatten)) static CUresult run_fill(const void *payload)
{
    const launch *job = payload;
    __auto_type in = job->in.fill;
    bool one_store = in.width == 1 || in.width == 2 || in.width == 4 || in.width == 8;
    SIM_TRY(reach(job, &in.data, times(in.count, one_store ? 1 : 2), one_store ? in.width : 8));
    if (in.width == 1) { /* as a constant, so that the compiler makes a memset of it */
        OVER_GRID(job, in.count, tn_fill(in.data, in.count, 1, in.low, in.high))
    } else {
        OVER_GRID(job, in.count, tn_fill(in.data, in.count, in.width, in.low, in.high))
    }
    return CUDA_SUCCESS;
}

__attribute__((flatten)) static CUresult run_clear(const void *payload)
{
    const launch *job = payload;
    __auto_type in = job->in.clear;
    size_t words = times(times(in.count, in.words), times(in.side, in.side));
    SIM_TRY(reach(job, &in.data, words, 4));
    OVER_GRID(job, words, tn_clear_triangle(in.data, in.count, in.side, in.words, in.above))
    return CUDA_SUCCESS;
}

__attribute__((flatten)) static CUresult run_check(const void *payload)
{
    const launch *job = payload;
    __auto_type in = job->in.check;
    SIM_TRY(reach(job, &in.data, in.count, 1));
    SIM_TRY(reach(job, &in.found, 1, 8));
    OVER_GRID(job, in.count, tn_check_bytes(in.data, in.count, in.expected, in.found))
    return CUDA_SUCCESS;
}

#define AT(field) {offsetof(parameters, field), sizeof(((parameters *)0)->field)}

static const struct {
    const char *name;
    sim_task *run;
    struct {
        size_t offset, size;
    } fields[6]; /* up to one of no size */
} kernels[SIM_KERNELS] = {
    {"tn_fill",
     run_fill,
     {AT(fill.data), AT(fill.count), AT(fill.width), AT(fill.low), AT(fill.high)}},
    {"tn_clear_triangle",
     run_clear,
     {AT(clear.data), AT(clear.count), AT(clear.side), AT(clear.words), AT(clear.above)}},
    {"tn_check_bytes",
     run_check,
     {AT(check.data), AT(check.count), AT(check.expected), AT(check.found)}},
};

int sim_kernel_named(const char *name)
{
    int kernel = SIM_KERNELS - 1;
    while (kernel >= 0 && strcmp(name, kernels[kernel].name) != 0) {
        kernel--;
    }
    return kernel;
}

void sim_launch(sim_stream *stream, int kernel, unsigned grid, unsigned block, void **arguments)
{
    launch job = {.context = stream->context, .grid = grid, .block = block};
    __auto_type fields = kernels[kernel].fields;
    for (int i = 0; fields[i].size; i++) {
        memcpy((char *)&job.in + fields[i].offset, arguments[i], fields[i].size);
    }
    SIM_ENQUEUE(stream, kernels[kernel].run, job);
}

int tenure_simulator_argument(const char *name, int index, size_t *offset, size_t *size)
{
    int kernel = sim_kernel_named(name);
    if (kernel < 0 || (size_t)index >= SIM_LENGTH(kernels->fields)) {
        return 0;
    }
    *offset = kernels[kernel].fields[index].offset;
    *size = kernels[kernel].fields[index].size;
    return *size > 0;
}
