/* Start-up, devices, contexts and errors. TENURE_SIM_VERSION, TENURE_SIM_DEVICES and
 * TENURE_SIM_ARCHITECTURE describe the machine. */
#include "simulator.h"

#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define MAX_DEPTH 16

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pid_t started_in;
static struct CUctx_st contexts[SIM_MAX_DEVICES];
static _Thread_local CUcontext stack[MAX_DEPTH];
static _Thread_local int depth;
static char failing[64];
static CUresult failure;

static int setting(const char *name, int otherwise)
{
    const char *text = getenv(name);
    return text ? atoi(text) : otherwise;
}

static int device_count(void)
{
    int count = setting("TENURE_SIM_DEVICES", SIM_MAX_DEVICES);
    return count < SIM_MAX_DEVICES ? count : SIM_MAX_DEVICES;
}

static bool is_device(int device)
{
    return device >= 0 && device < device_count();
}

int sim_architecture(void)
{
    return setting("TENURE_SIM_ARCHITECTURE", 86);
}

void tenure_simulator_fail(const char *function, int code)
{
    pthread_mutex_lock(&mutex);
    snprintf(failing, sizeof failing, "%s", function);
    failure = (CUresult)code;
    pthread_mutex_unlock(&mutex);
}

CUresult sim_begin(const char *function, CUcontext *context)
{
    if (started_in && started_in != getpid()) {
        fprintf(stderr, "simulated driver: %s was called in a forked child\n", function);
        abort();
    }
    pthread_mutex_lock(&mutex);
    if (!started_in) {
        return CUDA_ERROR_NOT_INITIALIZED;
    }
    CUresult result = CUDA_SUCCESS;
    if (strcmp(function, failing) == 0) {
        failing[0] = '\0';
        result = failure;
    }
    if (!context) {
        return result;
    }
    if (depth == 0) {
        return CUDA_ERROR_INVALID_CONTEXT;
    }
    *context = stack[depth - 1];
    if (result == CUDA_ERROR_ILLEGAL_ADDRESS) {
        (*context)->sticky = result;
    }
    return (*context)->sticky ? (*context)->sticky : result;
}

void sim_end(const CUresult *unused)
{
    (void)unused;
    pthread_mutex_unlock(&mutex);
}

CUresult cuDriverGetVersion(int *version)
{
    *version = setting("TENURE_SIM_VERSION", 13000);
    return CUDA_SUCCESS;
}

CUresult cuInit(unsigned int flags)
{
    if (flags || device_count() == 0) {
        return flags ? CUDA_ERROR_INVALID_VALUE : CUDA_ERROR_NO_DEVICE;
    }
    started_in = getpid();
    return CUDA_SUCCESS;
}

#define ERRORS(X)                                                                                  \
    X(INVALID_VALUE, "invalid argument")                                                           \
    X(OUT_OF_MEMORY, "out of memory")                                                              \
    X(NOT_INITIALIZED, "initialization error")                                                     \
    X(NO_DEVICE, "no CUDA-capable device is detected")                                             \
    X(INVALID_DEVICE, "invalid device ordinal")                                                    \
    X(INVALID_IMAGE, "device kernel image is invalid")                                             \
    X(INVALID_CONTEXT, "invalid device context")                                                   \
    X(NO_BINARY_FOR_GPU, "no kernel image is available for execution on the device")               \
    X(INVALID_HANDLE, "invalid resource handle")                                                   \
    X(NOT_FOUND, "named symbol not found")                                                         \
    X(ILLEGAL_ADDRESS, "an illegal memory access was encountered")                                 \
    X(NOT_SUPPORTED, "operation not supported")

static CUresult look_up(CUresult error, bool name, const char **out)
{
#define MATCH(id, text)                                                                            \
    if (error == CUDA_ERROR_##id) {                                                                \
        *out = name ? "CUDA_ERROR_" #id : text;                                                    \
        return CUDA_SUCCESS;                                                                       \
    }
    ERRORS(MATCH)
    *out = NULL;
    return CUDA_ERROR_INVALID_VALUE;
}

CUresult cuGetErrorName(CUresult error, const char **name)
{
    return look_up(error, true, name);
}

CUresult cuGetErrorString(CUresult error, const char **text)
{
    return look_up(error, false, text);
}

CUresult cuDeviceGetCount(int *count)
{
    SIM_CALL(NULL);
    *count = device_count();
    return CUDA_SUCCESS;
}

CUresult cuDeviceGet(CUdevice *device, int ordinal)
{
    SIM_CALL(NULL);
    *device = ordinal;
    return is_device(ordinal) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_DEVICE;
}

CUresult cuDeviceGetName(char *name, int length, CUdevice device)
{
    SIM_CALL(NULL);
    snprintf(name, (size_t)length, "Simulated GPU");
    return is_device(device) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_DEVICE;
}

CUresult cuDeviceTotalMem(size_t *bytes, CUdevice device)
{
    SIM_CALL(NULL);
    *bytes = SIM_CAPACITY;
    return is_device(device) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_DEVICE;
}

CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute attribute, CUdevice device)
{
    SIM_CALL(NULL);
    if (attribute == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) {
        *value = sim_architecture() / 10;
    } else if (attribute == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR) {
        *value = sim_architecture() % 10;
    } else {
        return CUDA_ERROR_NOT_SUPPORTED;
    }
    return is_device(device) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_DEVICE;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device)
{
    SIM_CALL(NULL);
    if (!is_device(device)) {
        return CUDA_ERROR_INVALID_DEVICE;
    }
    *context = &contexts[device];
    contexts[device].references++;
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRelease(CUdevice device)
{
    SIM_CALL(NULL);
    if (!is_device(device) || contexts[device].references == 0) {
        return CUDA_ERROR_INVALID_CONTEXT;
    }
    contexts[device].references--;
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxGetState(CUdevice device, unsigned int *flags, int *active)
{
    SIM_CALL(NULL);
    if (!is_device(device)) {
        return CUDA_ERROR_INVALID_DEVICE;
    }
    *flags = 0;
    *active = contexts[device].references > 0;
    return CUDA_SUCCESS;
}

CUresult cuCtxPushCurrent(CUcontext context)
{
    SIM_CALL(NULL);
    if (!context || context->references == 0 || depth == MAX_DEPTH) {
        return CUDA_ERROR_INVALID_CONTEXT;
    }
    stack[depth++] = context;
    return CUDA_SUCCESS;
}

CUresult cuCtxPopCurrent(CUcontext *context)
{
    SIM_CALL(NULL);
    if (depth == 0) {
        return CUDA_ERROR_INVALID_CONTEXT;
    }
    *context = stack[--depth];
    return CUDA_SUCCESS;
}

CUresult cuCtxGetCurrent(CUcontext *context)
{
    SIM_CALL(NULL);
    *context = depth ? stack[depth - 1] : NULL;
    return CUDA_SUCCESS;
}

CUresult cuCtxSynchronize(void)
{
    CUcontext context;
    SIM_CALL(&context);
    return CUDA_SUCCESS;
}

CUresult cuStreamSynchronize(CUstream stream)
{
    CUcontext context;
    SIM_CALL(&context);
    return stream ? CUDA_ERROR_INVALID_HANDLE : CUDA_SUCCESS;
}
