/* One GPU, through its primary context. Each operation has finished on the device when it returns,
 * so freed memory is safe to reuse at once. None touches Python or changes the calling thread's
 * current context. */
#ifndef TN_DEVICE_H
#define TN_DEVICE_H

#include "../core/source.h"
#include "driver.h"

#include <sys/types.h>

typedef struct {
    tn_source source; /* first, so that a source is its device; error codes are CUresults */
    pid_t owner;      /* a forked child must not call the driver */
    CUcontext context;
    CUfunction fill;
} tn_device;

/* The context and the kernels stay for the life of the process. */
TN_MUST_CHECK CUresult tn_device_open(tn_device *device, int ordinal);

TN_MUST_CHECK CUresult tn_device_upload(tn_device *device, CUdeviceptr to, const void *from,
                                        size_t size);
TN_MUST_CHECK CUresult tn_device_download(tn_device *device, void *to, CUdeviceptr from,
                                          size_t size);
/* `item` is `width` bytes: 1, 2, 4, 8 or 16. */
TN_MUST_CHECK CUresult tn_device_fill(tn_device *device, CUdeviceptr to, size_t count,
                                      const void *item, size_t width);
TN_MUST_CHECK CUresult tn_device_synchronize(tn_device *device);
TN_MUST_CHECK CUresult tn_device_memory(tn_device *device, size_t *free, size_t *total);

#endif
