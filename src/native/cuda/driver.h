/* The CUDA driver, found at run time so that a plugin imports on any machine. */
#ifndef TN_DRIVER_H
#define TN_DRIVER_H

#include <cudaTypedefs.h>

/* Each entry is a name, the version of its signature, and the suffix of the symbol that has that
 * signature. All are in CUDA 12.0. The headers' plain names are not used: they map to the newest
 * symbols, which an older driver of the same major version may lack. */
#define TN_DRIVER_FUNCTIONS(X)                                                                     \
    X(DriverGetVersion, 2020, "")                                                                  \
    X(GetErrorName, 6000, "")                                                                      \
    X(GetErrorString, 6000, "")                                                                    \
    X(Init, 2000, "")                                                                              \
    X(DeviceGetCount, 2000, "")                                                                    \
    X(DeviceGet, 2000, "")                                                                         \
    X(DeviceGetName, 2000, "")                                                                     \
    X(DeviceGetAttribute, 2000, "")                                                                \
    X(DeviceGetPCIBusId, 4010, "")                                                                 \
    X(DeviceTotalMem, 3020, "_v2")                                                                 \
    X(DevicePrimaryCtxRetain, 7000, "")                                                            \
    X(DevicePrimaryCtxRelease, 11000, "_v2")                                                       \
    X(CtxPushCurrent, 4000, "_v2")                                                                 \
    X(CtxPopCurrent, 4000, "_v2")                                                                  \
    X(CtxSynchronize, 2000, "")                                                                    \
    X(StreamCreate, 2000, "")                                                                      \
    X(StreamSynchronize, 2000, "")                                                                 \
    X(StreamWaitEvent, 3020, "")                                                                   \
    X(StreamIsCapturing, 10000, "")                                                                \
    X(ThreadExchangeStreamCaptureMode, 10010, "")                                                  \
    X(EventCreate, 2000, "")                                                                       \
    X(EventDestroy, 4000, "_v2")                                                                   \
    X(EventRecord, 2000, "")                                                                       \
    X(EventQuery, 2000, "")                                                                        \
    X(EventSynchronize, 2000, "")                                                                  \
    X(MemGetInfo, 3020, "_v2")                                                                     \
    X(MemAlloc, 3020, "_v2")                                                                       \
    X(MemFree, 3020, "_v2")                                                                        \
    X(MemHostAlloc, 2020, "")                                                                      \
    X(MemFreeHost, 2000, "")                                                                       \
    X(MemcpyAsync, 4000, "")                                                                       \
    X(ModuleLoadData, 2000, "")                                                                    \
    X(ModuleGetFunction, 2000, "")                                                                 \
    X(LaunchKernel, 4000, "")

typedef struct {
#define TN_DECLARE(name, version, suffix) PFN_cu##name##_v##version name;
    TN_DRIVER_FUNCTIONS(TN_DECLARE)
#undef TN_DECLARE
} tn_driver;

extern tn_driver tn_cu;

/* Loads libcuda.so.1 and fills tn_cu. Returns NULL, or the loader's message. */
__attribute__((warn_unused_result)) const char *tn_driver_load(void);

#endif
