/* One GPU, through its primary context, and the sources of its memory and of pinned memory. Nothing
 * here touches Python. A source's error codes are CUresults. */
#ifndef TN_DEVICE_H
#define TN_DEVICE_H

#include "common/source.h"
#include "driver.h"
#include "libraries.h"

#include <stdatomic.h>

typedef enum { TN_FILL, TN_CLEAR_TRIANGLE, TN_CHECK_BYTES, TN_KERNELS } tn_kernel;

typedef struct tn_device {
    tn_source source; /* first, so that a source is its device */
    int owner;        /* a forked child must not call the driver */
    CUdevice handle;
    CUcontext context;
    CUfunction kernels[TN_KERNELS];
    atomic_size_t held; /* bytes that the source has handed out */
    struct tn_device *older;
    struct _object *deferred_frees, *settle; /* for regions.c, under the GIL */

    /* Made on first use. Callers let one thread at a time use them. */
    struct cublasContext *blas;
    struct cusolverDnContext *solver;
    struct cusolverDnParams *solver_params;
} tn_device;

/* Every GPU can use pinned memory, at the host's address. It needs one device to be open. */
extern tn_source tn_pinned_source;

/* A device that opens stays for the life of the process, on this list. */
extern tn_device *_Atomic tn_newest_device;
TN_MUST_CHECK CUresult tn_device_open(tn_device *device, int ordinal);

/* Make the device's context current, and put the thread's own back. tn_leave follows only a
 * tn_enter that succeeded, and returns the first error: the work's, or else its own.
 *
 * In between, the thread's capture mode is relaxed. Otherwise an allocation, or a wait for an
 * event, would spoil a graph that is being captured on some unrelated stream. */
TN_MUST_CHECK CUresult tn_enter(const tn_device *device);
CUresult tn_leave(CUresult work);

/* STREAM_CAPTURE_UNSUPPORTED if using one of the streams would join a capture or spoil it. Asking
 * does neither. The caller has entered the device. */
TN_MUST_CHECK CUresult tn_check_captures(const CUstream *streams, size_t count);

/* The `release` of both sources, in regions.c. It leads to the second once no work can be using the
 * region, for which the driver does not promise to wait. */
void tn_retire_region(tn_source *source, uintptr_t base, size_t size);
void tn_free_region(tn_source *source, uintptr_t base, size_t size);

/* Giving something back can report no error, so this tries twice. If it still fails, the context is
 * out of reach, and all that it held with it. */
TN_MUST_CHECK bool tn_enter_to_release(const tn_device *device);

/* Queues a kernel over `items`, which must not be zero. The caller has entered the device. */
TN_MUST_CHECK CUresult tn_launch(const tn_device *device, CUstream stream, tn_kernel kernel,
                                 size_t items, void **arguments);

#endif
