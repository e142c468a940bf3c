#include "device.h"

#include <string.h>
#include <unistd.h>

#define THREADS_PER_BLOCK 256
#define MAX_BLOCKS 4096 /* enough to fill any GPU; the kernel strides over the rest */

/* Written by make_fatbin.py. */
extern const unsigned char tn_fatbin[];

static CUresult enter(const tn_device *device)
{
    if (getpid() != device->owner) {
        return CUDA_ERROR_NOT_INITIALIZED;
    }
    return tn_cu.CtxPushCurrent(device->context);
}

/* Returns the first error: the work's, or else the driver's on leaving. */
static CUresult leave(CUresult work)
{
    CUcontext popped;
    CUresult left = tn_cu.CtxPopCurrent(&popped);
    return work ? work : left;
}

/* A launch, and a copy from pageable memory, can return before the device is done. */
static CUresult wait_and_leave(CUresult work)
{
    return leave(work ? work : tn_cu.StreamSynchronize(NULL));
}

static int device_acquire(tn_source *source, size_t size, bool to_grow, uintptr_t *base)
{
    (void)to_grow;
    CUdeviceptr address = 0;
    CUresult result = enter((tn_device *)source);
    if (result) {
        return (int)result;
    }
    result = tn_cu.MemAlloc(&address, size);
    (void)leave(result); /* memory in hand must reach the heap */
    *base = address;
    return (int)result;
}

static void device_release(tn_source *source, uintptr_t base, size_t size)
{
    (void)size;
    /* This fails only once the context is out of reach, and its memory with it. */
    if (enter((tn_device *)source) == CUDA_SUCCESS) {
        (void)leave(tn_cu.MemFree(base));
    }
}

static CUresult load_kernels(tn_device *device)
{
    CUmodule module;
    CUresult result = tn_cu.ModuleLoadData(&module, tn_fatbin);
    return result ? result : tn_cu.ModuleGetFunction(&device->fill, module, "tn_fill");
}

CUresult tn_device_open(tn_device *device, int ordinal)
{
    *device = (tn_device){
        .source = {.alignment = 256,
                   .granule = TN_HUGE_PAGE,
                   .cache_limit = SIZE_MAX, /* cuMemFree stalls the device: only trim calls it */
                   .acquire = device_acquire,
                   .release = device_release},
        .owner = getpid(),
    };
    CUdevice handle;
    CUresult result;
    if ((result = tn_cu.DeviceGet(&handle, ordinal)) ||
        (result = tn_cu.DevicePrimaryCtxRetain(&device->context, handle))) {
        return result;
    }
    if ((result = enter(device)) || (result = leave(load_kernels(device)))) {
        (void)tn_cu.DevicePrimaryCtxRelease(handle); /* an idle context costs hundreds of MiB */
    }
    return result;
}

CUresult tn_device_upload(tn_device *device, CUdeviceptr to, const void *from, size_t size)
{
    CUresult result = enter(device);
    return result ? result : wait_and_leave(tn_cu.MemcpyHtoD(to, from, size));
}

CUresult tn_device_download(tn_device *device, void *to, CUdeviceptr from, size_t size)
{
    CUresult result = enter(device);
    return result ? result : leave(tn_cu.MemcpyDtoH(to, from, size));
}

CUresult tn_device_fill(tn_device *device, CUdeviceptr to, size_t count, const void *item,
                        size_t width)
{
    unsigned long long items = count, halves[2] = {0, 0};
    unsigned int item_width = (unsigned int)width;
    if (count == 0 || width == 0 || width > sizeof halves || (width & (width - 1))) {
        return CUDA_ERROR_INVALID_VALUE;
    }
    memcpy(halves, item, width);
    void *arguments[] = {&to, &items, &item_width, &halves[0], &halves[1]};
    size_t needed = (count - 1) / THREADS_PER_BLOCK + 1;
    unsigned int blocks = needed < MAX_BLOCKS ? (unsigned int)needed : MAX_BLOCKS;

    CUresult result = enter(device);
    if (result) {
        return result;
    }
    return wait_and_leave(tn_cu.LaunchKernel(device->fill, blocks, 1, 1, THREADS_PER_BLOCK, 1, 1, 0,
                                             NULL, arguments, NULL));
}

CUresult tn_device_synchronize(tn_device *device)
{
    CUresult result = enter(device);
    return result ? result : leave(tn_cu.CtxSynchronize());
}

CUresult tn_device_memory(tn_device *device, size_t *free, size_t *total)
{
    CUresult result = enter(device);
    return result ? result : leave(tn_cu.MemGetInfo(free, total));
}
