/* One GPU, used through its primary CUDA context, and the sources of its memory and of pinned
 * memory. Nothing here uses Python. These sources' error codes are CUresults. */
#ifndef TN_DEVICE_H
#define TN_DEVICE_H

#include "common/source.h"
#include "driver.h"
#include "libraries.h"

#include <stdatomic.h>

typedef enum { TN_FILL, TN_CLEAR_TRIANGLE, TN_CHECK_BYTES, TN_KERNELS } tn_kernel;

typedef struct tn_device {
    tn_source source; /* first, so that a tn_source * can be cast to this struct */
    int owner;        /* a forked child must not call the driver */
    CUdevice handle;
    CUcontext context;
    CUfunction kernels[TN_KERNELS];
    atomic_size_t held; /* bytes that the source has handed out */
    struct tn_device *older;
    struct _object *_Atomic deferred_frees, *release_deferred; /* for regions.c */

    /* These are created on first use. Callers let only one thread at a time use them. */
    struct cublasContext *blas;
    struct cusolverDnContext *solver;
    struct cusolverDnParams *solver_params;
} tn_device;

/* Every GPU can use pinned memory, at the host's address. It needs one device to be open. */
extern tn_source tn_pinned_source;

/* An opened device stays on this list for the life of the process. */
extern tn_device *_Atomic tn_newest_device;
TN_MUST_CHECK CUresult tn_device_open(tn_device *device, int ordinal);

/* tn_enter makes the device's CUDA context current, and tn_leave restores the thread's previous
 * one. Call tn_leave only after a tn_enter that succeeded. It returns `work` if that is an error,
 * and otherwise its own result.
 *
 * In between, the thread's capture mode is relaxed. Otherwise an allocation, or a wait for an
 * event, would invalidate a graph that is being captured on an unrelated stream. */
TN_MUST_CHECK CUresult tn_enter(const tn_device *device);
CUresult tn_leave(CUresult work);

/* Returns STREAM_CAPTURE_UNSUPPORTED if using one of the streams would join a capture or invalidate
 * it. The check itself does neither. The caller has entered the device. */
TN_MUST_CHECK CUresult tn_check_captures(const CUstream *streams, size_t count);

/* tn_retire_region, in regions.c, is the `release` of both sources. It has tn_free_region called
 * once no work can be using the region, because the driver does not promise to wait for that. */
void tn_retire_region(tn_source *source, uintptr_t base, size_t size);
void tn_free_region(tn_source *source, uintptr_t base, size_t size);

/* Freeing cannot report an error, so this tries twice. If it still fails, the CUDA context is lost,
 * and so is everything in it. */
TN_MUST_CHECK bool tn_enter_to_release(const tn_device *device);

/* Queues a kernel over `items`, which must not be zero. The caller has entered the device. */
TN_MUST_CHECK CUresult tn_launch(const tn_device *device, CUstream stream, tn_kernel kernel,
                                 size_t items, void **arguments);

#endif
