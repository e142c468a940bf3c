/* The names of the errors that the simulator gives, or that a test is likely to inject. */
#include "simulator.h"

#define ERRORS(X)                                                                                  \
    X(INVALID_VALUE, "invalid argument")                                                           \
    X(OUT_OF_MEMORY, "out of memory")                                                              \
    X(NOT_INITIALIZED, "initialization error")                                                     \
    X(DEINITIALIZED, "driver shutting down")                                                       \
    X(NO_DEVICE, "no CUDA-capable device is detected")                                             \
    X(INVALID_DEVICE, "invalid device ordinal")                                                    \
    X(INVALID_IMAGE, "device kernel image is invalid")                                             \
    X(INVALID_CONTEXT, "invalid device context")                                                   \
    X(NO_BINARY_FOR_GPU, "no kernel image is available for execution on the device")               \
    X(UNSUPPORTED_PTX_VERSION, "the provided PTX was compiled with an unsupported toolchain")      \
    X(CONTAINED, "invalid access of peer GPU memory over nvlink or a hardware error")              \
    X(INVALID_HANDLE, "invalid resource handle")                                                   \
    X(NOT_FOUND, "named symbol not found")                                                         \
    X(NOT_READY, "device not ready")                                                               \
    X(ILLEGAL_ADDRESS, "an illegal memory access was encountered")                                 \
    X(LAUNCH_OUT_OF_RESOURCES, "too many resources requested for launch")                          \
    X(LAUNCH_TIMEOUT, "the launch timed out and was terminated")                                   \
    X(CONTEXT_IS_DESTROYED, "context is destroyed")                                                \
    X(ASSERT, "device-side assert triggered")                                                      \
    X(HARDWARE_STACK_ERROR, "hardware stack error")                                                \
    X(ILLEGAL_INSTRUCTION, "an illegal instruction was encountered")                               \
    X(MISALIGNED_ADDRESS, "misaligned address")                                                    \
    X(INVALID_ADDRESS_SPACE, "operation not supported on global/shared address space")             \
    X(INVALID_PC, "invalid program counter")                                                       \
    X(LAUNCH_FAILED, "unspecified launch failure")                                                 \
    X(TENSOR_MEMORY_LEAK, "tensor memory not completely freed")                                    \
    X(NOT_SUPPORTED, "operation not supported")                                                    \
    X(SYSTEM_DRIVER_MISMATCH, "system has unsupported display driver / cuda driver combination")   \
    X(MPS_CLIENT_TERMINATED, "the MPS client has been terminated by the server")                   \
    X(STREAM_CAPTURE_UNSUPPORTED, "operation not permitted when stream is capturing")              \
    X(STREAM_CAPTURE_INVALIDATED, "operation failed due to a previous error during capture")       \
    X(STREAM_CAPTURE_ISOLATION, "dependency created on uncaptured work in another stream")         \
    X(STREAM_CAPTURE_IMPLICIT, "the legacy stream would depend on a capturing blocking stream")    \
    X(CAPTURED_EVENT, "operation not permitted on an event last recorded in a capturing stream")   \
    X(EXTERNAL_DEVICE, "an error occurred in a device outside of CUDA")                            \
    X(UNKNOWN, "unknown error")

static const struct {
    CUresult code;
    const char *name, *text;
} errors[] = {
#define ROW(id, text) {CUDA_ERROR_##id, "CUDA_ERROR_" #id, text},
    {CUDA_SUCCESS, "CUDA_SUCCESS", "no error"}, ERRORS(ROW)};

static CUresult look_up(CUresult error, bool name, const char **out)
{
    for (size_t i = 0; i < SIM_LENGTH(errors); i++) {
        if (errors[i].code == error) {
            *out = name ? errors[i].name : errors[i].text;
            return CUDA_SUCCESS;
        }
    }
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
