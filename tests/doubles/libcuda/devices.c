/* Start-up, and what the devices say of themselves. */
#include "simulator.h"

#include <stdio.h>

static int device_count(void)
{
    long count = sim_setting("TENURE_SIM_DEVICES", SIM_MAX_DEVICES);
    return count < SIM_MAX_DEVICES ? (int)count : SIM_MAX_DEVICES;
}

bool sim_is_device(int device)
{
    return device >= 0 && device < device_count();
}

int sim_architecture(void)
{
    return (int)sim_setting("TENURE_SIM_ARCHITECTURE", 86);
}

static CUresult check(CUdevice device)
{
    return sim_is_device(device) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_DEVICE;
}

CUresult cuDriverGetVersion(int *version)
{
    if (!sim_forked()) { /* it needs no state, so a child may ask */
        SIM_CALL(NULL, SIM_BEFORE_INIT);
    }
    *version = (int)sim_setting("TENURE_SIM_VERSION", 13000);
    return CUDA_SUCCESS;
}

CUresult cuInit(unsigned int flags)
{
    SIM_CALL(NULL, SIM_BEFORE_INIT);
    if (flags || device_count() == 0) {
        return flags ? CUDA_ERROR_INVALID_VALUE : CUDA_ERROR_NO_DEVICE;
    }
    sim_start();
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetCount(int *count)
{
    SIM_CALL(sim_current(), 0);
    *count = device_count();
    return CUDA_SUCCESS;
}

CUresult cuDeviceGet(CUdevice *device, int ordinal)
{
    SIM_CALL(sim_primary(ordinal), 0);
    SIM_TRY(check(ordinal));
    *device = ordinal;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetName(char *name, int length, CUdevice device)
{
    SIM_CALL(sim_primary(device), 0);
    SIM_TRY(check(device));
    if (length <= 0) {
        return CUDA_ERROR_INVALID_VALUE;
    }
    snprintf(name, (size_t)length, "Simulated GPU");
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetPCIBusId(char *bus_id, int length, CUdevice device)
{
    SIM_CALL(sim_primary(device), 0);
    SIM_TRY(check(device));
    bool fits =
        length > 0 && snprintf(bus_id, (size_t)length, "0000:%02X:00.0", device + 1) < length;
    return fits ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUdevice sim_device_at(const char *bus_id)
{
    unsigned domain, bus, slot, function;
    bool parsed = sscanf(bus_id, "%x:%x:%x.%x", &domain, &bus, &slot, &function) == 4;
    bool ours = parsed && !domain && !slot && !function && sim_is_device((int)(bus - 1));
    return ours ? (int)bus - 1 : -1;
}

CUresult cuDeviceTotalMem(size_t *bytes, CUdevice device)
{
    SIM_CALL(sim_primary(device), 0);
    SIM_TRY(check(device));
    *bytes = SIM_CAPACITY;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute attribute, CUdevice device)
{
    SIM_CALL(sim_primary(device), 0);
    SIM_TRY(check(device));
    switch (attribute) {
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR:
        *value = sim_architecture() / 10;
        return CUDA_SUCCESS;
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR:
        *value = sim_architecture() % 10;
        return CUDA_SUCCESS;
    case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT:
        *value = 4;
        return CUDA_SUCCESS;
    case CU_DEVICE_ATTRIBUTE_UNIFIED_ADDRESSING:
    case CU_DEVICE_ATTRIBUTE_CAN_MAP_HOST_MEMORY:
        *value = 1;
        return CUDA_SUCCESS;
    default:
        sim_complain("%s: attribute %d is not modelled", __func__, attribute);
        return CUDA_ERROR_NOT_SUPPORTED;
    }
}
