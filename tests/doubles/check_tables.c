/* Holds what src/native/cuda/libraries.h restates to NVIDIA's real headers. It is only compiled. */
#include <cublas_v2.h>
#include <cusolverDn.h>
#include <nccl.h>
#include <nvml.h>

#include "libraries.h"

#define TEXT(name) #name

/* The second catches a name that the headers map to another symbol, such as its _v2. */
#define CHECK_FUNCTION(result, name, parameters)                                                   \
    _Static_assert(__builtin_types_compatible_p(__typeof__(name), result parameters),              \
                   #name " has another signature");                                                \
    _Static_assert(sizeof #name == sizeof TEXT(name), #name " is a macro, not a symbol");

TN_CUBLAS_FUNCTIONS(CHECK_FUNCTION)
TN_CUSOLVER_FUNCTIONS(CHECK_FUNCTION)
TN_NCCL_FUNCTIONS(CHECK_FUNCTION)
TN_NVML_FUNCTIONS(CHECK_FUNCTION)

#define CHECK_CONSTANT(name, value) _Static_assert(name == value, #name " has another value");

TN_CONSTANTS(CHECK_CONSTANT)

#define CHECK_FIELD(field)                                                                         \
    _Static_assert(offsetof(tn_nvml_process, field) == offsetof(nvmlProcessInfo_t, field) &&       \
                       __builtin_types_compatible_p(__typeof__(((tn_nvml_process *)0)->field),     \
                                                    __typeof__(((nvmlProcessInfo_t *)0)->field)),  \
                   #field " has another place or type")

CHECK_FIELD(pid);
CHECK_FIELD(usedGpuMemory);
CHECK_FIELD(gpuInstanceId);
CHECK_FIELD(computeInstanceId);
_Static_assert(sizeof(tn_nvml_process) == sizeof(nvmlProcessInfo_t), "a field is missing");
