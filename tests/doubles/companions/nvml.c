/* A simulated NVML, which only lists who is using a device. */
#include "companion.h"

#include <nvml.h>
#include <unistd.h>

#define INTERNAL_ERROR NVML_ERROR_UNKNOWN

/* Above any pid that Linux gives, so that neither is this process's by chance. */
#define OTHER_PID 5000001
#define HIDDEN_PID 5000002

static struct nvmlDevice_st {
    char unused;
} devices[SIM_MAX_DEVICES];
static int references;

#define REQUIRE_INIT REQUIRE(references, NVML_ERROR_UNINITIALIZED, "NVML is not initialised")

nvmlReturn_t nvmlInit(void)
{
    LIBRARY_CALL(NULL, 0);
    sim_nvml_starts += references++ == 0;
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlShutdown(void)
{
    LIBRARY_CALL(NULL, SIM_RELEASES);
    REQUIRE_INIT;
    references--;
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetHandleByPciBusId(const char *bus_id, nvmlDevice_t *handle)
{
    LIBRARY_CALL(NULL, 0);
    REQUIRE_INIT;
    REQUIRE(bus_id && handle, NVML_ERROR_INVALID_ARGUMENT, "an argument is NULL");
    CUdevice device = sim_device_at(bus_id);
    if (device < 0) {
        return NVML_ERROR_NOT_FOUND;
    }
    *handle = &devices[device];
    return NVML_SUCCESS;
}

static nvmlProcessInfo_t process(unsigned pid, size_t used)
{
    return (nvmlProcessInfo_t){pid, used, ~0u, ~0u}; /* the two ids say that MIG is off */
}

/* `count` comes in as the room in `processes`, and goes out as the number that there are. */
nvmlReturn_t nvmlDeviceGetComputeRunningProcesses(nvmlDevice_t handle, unsigned *count,
                                                  nvmlProcessInfo_t *processes)
{
    LIBRARY_CALL(NULL, 0);
    REQUIRE_INIT;
    uintptr_t device = (uintptr_t)handle - (uintptr_t)devices;
    REQUIRE(device < SIM_MAX_DEVICES && count && (processes || !*count),
            NVML_ERROR_INVALID_ARGUMENT, "the handle is not a device's, or an argument is NULL");
    nvmlProcessInfo_t found[2];
    unsigned room = *count;
    *count = 0;
    if (sim_used_by_others()) {
        found[(*count)++] = process(OTHER_PID, sim_used_by_others());
    }
    CUcontext context = sim_primary((CUdevice)device);
    if (context->references) {
        unsigned pid = sim_setting("TENURE_SIM_HIDDEN_PID", 0) ? HIDDEN_PID : (unsigned)getpid();
        found[(*count)++] = process(pid, sim_used_here(context));
    }
    if (*count > room) {
        return NVML_ERROR_INSUFFICIENT_SIZE;
    }
    for (unsigned i = 0; i < *count; i++) {
        processes[i] = found[i];
    }
    return NVML_SUCCESS;
}
