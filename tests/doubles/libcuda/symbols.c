/* cuGetProcAddress. Its callers ask for hundreds of functions that they never call, so asking is
 * silent; one that is not modelled gets a stand-in, which names it and fails when it is called. */
#include "simulator.h"

#include <cudaTypedefs.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

typedef void function(void);

/* The conditional holds the function to NVIDIA's type for that version of its signature. */
#define ENTRY(name, since, until, streamed)                                                        \
    {"cu" #name, since, until, streamed, (function *)(1 ? cu##name : (PFN_cu##name##_v##since)0)}
#define PLAIN(name, since) ENTRY(name, since, INT_MAX, false)
#define STREAMED(name, since) ENTRY(name, since, INT_MAX, true)

static const struct {
    const char *name;
    int since, until; /* the versions of CUDA that mean this signature by the name */
    bool streamed;    /* it has a twin for which stream 0 is the per-thread stream */
    function *address;
} modelled[] = {
    PLAIN(GetProcAddress, 12000),
    PLAIN(GetExportTable, 3000),
    PLAIN(DriverGetVersion, 2020),
    PLAIN(GetErrorName, 6000),
    PLAIN(GetErrorString, 6000),
    PLAIN(Init, 2000),
    PLAIN(DeviceGetCount, 2000),
    PLAIN(DeviceGet, 2000),
    PLAIN(DeviceGetName, 2000),
    PLAIN(DeviceGetAttribute, 2000),
    PLAIN(DeviceGetPCIBusId, 4010),
    PLAIN(DeviceTotalMem, 3020),
    PLAIN(DevicePrimaryCtxRetain, 7000),
    PLAIN(DevicePrimaryCtxRelease, 11000),
    PLAIN(DevicePrimaryCtxGetState, 7000),
    PLAIN(CtxPushCurrent, 4000),
    PLAIN(CtxPopCurrent, 4000),
    PLAIN(CtxSetCurrent, 4000),
    PLAIN(CtxGetCurrent, 4000),
    ENTRY(CtxGetDevice, 2000, 13000, false),
    ENTRY(CtxSynchronize, 2000, 13000, false),
    PLAIN(StreamCreate, 2000),
    PLAIN(StreamDestroy, 4000),
    STREAMED(StreamQuery, 2000),
    STREAMED(StreamSynchronize, 2000),
    STREAMED(StreamWaitEvent, 3020),
    STREAMED(StreamBeginCapture, 10010),
    STREAMED(StreamEndCapture, 10000),
    STREAMED(StreamIsCapturing, 10000),
    PLAIN(ThreadExchangeStreamCaptureMode, 10010),
    PLAIN(EventCreate, 2000),
    PLAIN(EventDestroy, 4000),
    STREAMED(EventRecord, 2000),
    PLAIN(EventQuery, 2000),
    PLAIN(EventSynchronize, 2000),
    PLAIN(MemGetInfo, 3020),
    PLAIN(MemAlloc, 3020),
    PLAIN(MemFree, 3020),
    PLAIN(MemHostAlloc, 2020),
    PLAIN(MemFreeHost, 2000),
    STREAMED(MemcpyAsync, 4000),
    STREAMED(MemcpyHtoD, 3020),
    STREAMED(MemcpyDtoH, 3020),
    STREAMED(MemsetD8Async, 3020),
    PLAIN(ModuleLoadData, 2000),
    PLAIN(ModuleUnload, 2000),
    PLAIN(ModuleGetFunction, 2000),
    STREAMED(LaunchKernel, 4000),
    STREAMED(LaunchHostFunc, 10000),
};

/* 1,024 stand-ins, numbered in octal. Each ignores its arguments, as the ABI allows. */
#define TIMES_8(X, n) X(n##0) X(n##1) X(n##2) X(n##3) X(n##4) X(n##5) X(n##6) X(n##7)
#define TIMES_64(X, n)                                                                             \
    TIMES_8(X, n##0)                                                                               \
    TIMES_8(X, n##1)                                                                               \
    TIMES_8(X, n##2)                                                                               \
    TIMES_8(X, n##3)                                                                               \
    TIMES_8(X, n##4)                                                                               \
    TIMES_8(X, n##5)                                                                               \
    TIMES_8(X, n##6)                                                                               \
    TIMES_8(X, n##7)
#define TIMES_512(X, n)                                                                            \
    TIMES_64(X, n##0)                                                                              \
    TIMES_64(X, n##1)                                                                              \
    TIMES_64(X, n##2)                                                                              \
    TIMES_64(X, n##3)                                                                              \
    TIMES_64(X, n##4)                                                                              \
    TIMES_64(X, n##5)                                                                              \
    TIMES_64(X, n##6)                                                                              \
    TIMES_64(X, n##7)
#define STAND_INS(X) TIMES_512(X, 00) TIMES_512(X, 01)

static char names[1024][80];

#define DEFINE(n)                                                                                  \
    static CUresult stand_in_##n(void)                                                             \
    {                                                                                              \
        return sim_unmodelled(names[n], "this function");                                          \
    }
STAND_INS(DEFINE)

#define LIST(n) stand_in_##n,
static CUresult (*const stand_ins[SIM_LENGTH(names)])(void) = {STAND_INS(LIST)};

/* NULL once all are taken. */
static function *stand_in_for(const char *name)
{
    for (size_t i = 0; i < SIM_LENGTH(names); i++) {
        if (!names[i][0]) {
            snprintf(names[i], sizeof names[i], "%s", name);
        }
        if (strcmp(names[i], name) == 0) {
            return (function *)stand_ins[i];
        }
    }
    return NULL;
}

static function *look_up(const char *name, int version, bool per_thread)
{
    for (size_t i = 0; i < SIM_LENGTH(modelled); i++) {
        if (strcmp(name, modelled[i].name) == 0) {
            char twin[sizeof *names];
            per_thread &= modelled[i].streamed;
            if (version >= modelled[i].since && version < modelled[i].until && !per_thread) {
                return modelled[i].address;
            }
            snprintf(twin, sizeof twin, "%s of CUDA %d%s", name, version,
                     per_thread ? " for a per-thread default stream" : "");
            return stand_in_for(twin);
        }
    }
    return strncmp(name, "cu", 2) == 0 && strlen(name) < sizeof *names ? stand_in_for(name) : NULL;
}

/* Like dlsym, it is neither counted nor made to fail. */
CUresult cuGetProcAddress(const char *name, void **address, int version, cuuint64_t flags,
                          CUdriverProcAddressQueryResult *status)
{
    SIM_LOCKED;
    if (!name || !address || flags > CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM) {
        return CUDA_ERROR_INVALID_VALUE;
    }
    *address = look_up(name, version, flags == CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM);
    if (status) {
        *status = *address ? CU_GET_PROC_ADDRESS_SUCCESS : CU_GET_PROC_ADDRESS_SYMBOL_NOT_FOUND;
    }
    return CUDA_SUCCESS;
}

#undef cuGetProcAddress

/* The signature of CUDA 11.3. */
CUresult cuGetProcAddress(const char *name, void **address, int version, cuuint64_t flags)
{
    SIM_TRY(cuGetProcAddress_v2(name, address, version, flags, NULL));
    return *address ? CUDA_SUCCESS : CUDA_ERROR_NOT_FOUND;
}

/* NVIDIA's runtime cannot start without these undocumented tables. It asks whenever CuPy is used,
 * and reports the refusal itself, so this one is silent. */
CUresult cuGetExportTable(const void **table, const CUuuid *id)
{
    (void)id;
    *table = NULL;
    return CUDA_ERROR_NOT_SUPPORTED;
}
