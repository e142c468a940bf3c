#include "device.h"

#include "os/platform.h"
#include "os/process.h"

#define THREADS_PER_BLOCK 256
#define MAX_BLOCKS 4096 /* enough to fill any GPU; a kernel strides over the rest */
#define ALIGNMENT 256   /* cuMemAlloc's own */

/* Written by make_fatbin.py. */
extern const unsigned char tn_fatbin[];

tn_device *_Atomic tn_newest_device;

/* How many times this thread has entered a device, and the capture mode that it had before. */
static _Thread_local unsigned depth;
static _Thread_local CUstreamCaptureMode own_mode;

CUresult tn_enter(const tn_device *device)
{
    if (tn_process_id() != device->owner) {
        return CUDA_ERROR_NOT_INITIALIZED;
    }
    CUresult result = tn_cu.CtxPushCurrent(device->context);
    if (!result && depth++ == 0) {
        own_mode = CU_STREAM_CAPTURE_MODE_RELAXED;
        (void)tn_cu.ThreadExchangeStreamCaptureMode(&own_mode); /* fails only on a bad mode */
    }
    return result;
}

CUresult tn_check_captures(const CUstream *streams, size_t count)
{
    CUresult result = CUDA_SUCCESS;
    for (size_t each = 0; each < count && !result; each++) {
        CUstreamCaptureStatus status;
        result = tn_cu.StreamIsCapturing(streams[each], &status);
        if (result == CUDA_ERROR_STREAM_CAPTURE_IMPLICIT ||
            (!result && status != CU_STREAM_CAPTURE_STATUS_NONE)) {
            result = CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
        }
    }
    return result;
}

CUresult tn_leave(CUresult work)
{
    if (--depth == 0) {
        (void)tn_cu.ThreadExchangeStreamCaptureMode(&own_mode);
    }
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

static int device_acquire(tn_source *source, size_t size, bool to_grow, uintptr_t *base)
{
    (void)to_grow;
    tn_device *device = (tn_device *)source;
    CUdeviceptr address = 0;
    CUresult result = tn_enter(device);
    if (!result) {
        result = tn_cu.MemAlloc(&address, size);
        tn_leave(result); /* an error here must not leak the memory */
    }
    device->held += result ? 0 : size;
    *base = address;
    return (int)result;
}

/* Pinned memory belongs to the CUDA context that allocated it, so always use the same context. */
static const tn_device *oldest(void)
{
    const tn_device *device = tn_newest_device;
    while (device->older) {
        device = device->older;
    }
    return device;
}

static int pinned_acquire(tn_source *source, size_t size, bool to_grow, uintptr_t *base)
{
    (void)source, (void)to_grow;
    if (size / tn_page_size() >= tn_physical_pages()) {
        return CUDA_ERROR_OUT_OF_MEMORY; /* drivers fail this slowly, and with various codes */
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

void tn_free_region(tn_source *source, uintptr_t base, size_t size)
{
    if (source == &tn_pinned_source) {
        if (tn_enter_to_release(oldest())) {
            tn_leave(tn_cu.MemFreeHost((void *)base));
        }
        return;
    }
    tn_device *device = (tn_device *)source;
    if (tn_enter_to_release(device)) {
        tn_leave(tn_cu.MemFree(base));
    }
    device->held -= size;
}

tn_source tn_pinned_source = {
    .alignment = ALIGNMENT,
    .granule = TN_HUGE_PAGE,
    .cache_limit = (size_t)1 << 30, /* pinning is slow, but the system cannot swap these pages */
    .acquire = pinned_acquire,
    .release = tn_retire_region,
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
                   .release = tn_retire_region},
        .owner = tn_process_id(),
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
    device->older = tn_newest_device; /* callers open one device at a time */
    tn_newest_device = device;
    return CUDA_SUCCESS;
}
