#include "device.h"

#include <unistd.h>

#define THREADS_PER_BLOCK 256
#define MAX_BLOCKS 4096 /* enough to fill any GPU; a kernel strides over the rest */
#define ALIGNMENT 256   /* cuMemAlloc's own */

/* Written by make_fatbin.py. */
extern const unsigned char tn_fatbin[];

static tn_device *_Atomic newest;

CUresult tn_enter(const tn_device *device)
{
    if (getpid() != device->owner) {
        return CUDA_ERROR_NOT_INITIALIZED;
    }
    return tn_cu.CtxPushCurrent(device->context);
}

CUresult tn_leave(CUresult work)
{
    CUcontext popped;
    CUresult left = tn_cu.CtxPopCurrent(&popped);
    return work ? work : left;
}

CUresult tn_launch(const tn_device *device, CUstream stream, tn_kernel kernel, size_t items,
                   void **arguments)
{
    size_t needed = (items - 1) / THREADS_PER_BLOCK + 1;
    unsigned blocks = needed < MAX_BLOCKS ? (unsigned)needed : MAX_BLOCKS;
    return tn_cu.LaunchKernel(device->kernels[kernel], blocks, 1, 1, THREADS_PER_BLOCK, 1, 1, 0,
                              stream, arguments, NULL);
}

bool tn_enter_to_release(const tn_device *device)
{
    return tn_enter(device) == CUDA_SUCCESS || tn_enter(device) == CUDA_SUCCESS;
}

/* A freed block may still have work queued, and the driver does not promise to wait for it. */
static void finish_work(const tn_device *device)
{
    for (int tries = 0; tries < 2 && tn_enter_to_release(device); tries++) {
        if (tn_leave(tn_cu.CtxSynchronize()) == CUDA_SUCCESS) {
            return;
        }
    }
}

static int device_acquire(tn_source *source, size_t size, bool to_grow, uintptr_t *base)
{
    (void)to_grow;
    tn_device *device = (tn_device *)source;
    CUdeviceptr address = 0;
    CUresult result = tn_enter(device);
    if (!result) {
        result = tn_cu.MemAlloc(&address, size);
        tn_leave(result); /* memory in hand must reach the heap */
    }
    device->held += result ? 0 : size;
    *base = address;
    return (int)result;
}

static void device_release(tn_source *source, uintptr_t base, size_t size)
{
    tn_device *device = (tn_device *)source;
    finish_work(device);
    if (tn_enter_to_release(device)) {
        tn_leave(tn_cu.MemFree(base));
    }
    device->held -= size;
}

/* Pinned memory belongs to the context that made it, so that is always the same one. */
static const tn_device *oldest(void)
{
    const tn_device *device = newest;
    while (device->older) {
        device = device->older;
    }
    return device;
}

static int pinned_acquire(tn_source *source, size_t size, bool to_grow, uintptr_t *base)
{
    (void)source, (void)to_grow;
    if (size / TN_PAGE >= (size_t)sysconf(_SC_PHYS_PAGES)) {
        return CUDA_ERROR_OUT_OF_MEMORY; /* drivers give this various codes, and slowly */
    }
    void *address = NULL;
    CUresult result = tn_enter(oldest());
    if (!result) {
        unsigned flags = CU_MEMHOSTALLOC_PORTABLE | CU_MEMHOSTALLOC_DEVICEMAP;
        result = tn_cu.MemHostAlloc(&address, size, flags);
        tn_leave(result);
    }
    *base = (uintptr_t)address;
    return (int)result;
}

static void pinned_release(tn_source *source, uintptr_t base, size_t size)
{
    (void)source, (void)size;
    for (const tn_device *each = newest; each; each = each->older) {
        finish_work(each); /* any of them may have spilled here */
    }
    if (tn_enter_to_release(oldest())) {
        tn_leave(tn_cu.MemFreeHost((void *)base));
    }
}

tn_source tn_pinned_source = {
    .alignment = ALIGNMENT,
    .granule = TN_HUGE_PAGE,
    .cache_limit = (size_t)1 << 30, /* pinning is slow, but the system cannot swap these pages */
    .acquire = pinned_acquire,
    .release = pinned_release,
};

static CUresult load_kernels(tn_device *device)
{
    static const char *const names[TN_KERNELS] = {"tn_fill", "tn_clear_triangle", "tn_check_bytes"};
    CUmodule module;
    CUresult result = tn_cu.ModuleLoadData(&module, tn_fatbin);
    for (int each = 0; each < TN_KERNELS && !result; each++) {
        result = tn_cu.ModuleGetFunction(&device->kernels[each], module, names[each]);
    }
    return result;
}

CUresult tn_device_open(tn_device *device, int ordinal)
{
    *device = (tn_device){
        .source = {.alignment = ALIGNMENT,
                   .granule = TN_HUGE_PAGE,
                   .cache_limit = SIZE_MAX, /* releasing stalls the device: only trim does it */
                   .acquire = device_acquire,
                   .release = device_release},
        .owner = getpid(),
    };
    CUresult result;
    if ((result = tn_cu.DeviceGet(&device->handle, ordinal)) ||
        (result = tn_cu.DevicePrimaryCtxRetain(&device->context, device->handle))) {
        return result;
    }
    if ((result = tn_enter(device)) || (result = tn_leave(load_kernels(device)))) {
        (void)tn_cu.DevicePrimaryCtxRelease(device->handle); /* it costs hundreds of MiB */
        return result;
    }
    device->older = newest; /* callers open one device at a time */
    newest = device;
    return CUDA_SUCCESS;
}
