/* Loads NVIDIA's libraries, and asks NVML what this process holds. */
#include "binding.h"

#include "os/library.h"
#include "os/process.h"

#define MAX_PROCESSES 256

tn_libraries tn_nv;

#define RESOLVE(result, name, parameters)                                                          \
    if (!(*(void **)&tn_nv.name = tn_library_symbol(library, #name))) {                            \
        return #name;                                                                              \
    }

/* Returns the first symbol that is missing, or NULL. */
static const char *resolve(const char *name, void *library)
{
    if (strcmp(name, "cuBLAS") == 0) {
        TN_CUBLAS_FUNCTIONS(RESOLVE)
    } else if (strcmp(name, "cuSOLVER") == 0) {
        TN_CUSOLVER_FUNCTIONS(RESOLVE)
    } else if (strcmp(name, "NCCL") == 0) {
        TN_NCCL_FUNCTIONS(RESOLVE)
    } else {
        TN_NVML_FUNCTIONS(RESOLVE)
    }
    return NULL;
}

static PyObject *version_of(const char *name)
{
    int major = 0, minor = 0;
    unsigned status = 0;
    if (strcmp(name, "NCCL") == 0) {
        int code = 0;
        status = tn_nv.ncclGetVersion(&code);
        major = code / 10000;
        minor = code / 100 % 100;
    } else if (strcmp(name, "NVML") == 0) {
        WITHOUT_GIL(status, tn_nv.nvmlInit_v2()); /* once: it can take seconds */
    } else {
        bool blas = strcmp(name, "cuBLAS") == 0;
        unsigned (*get)(unsigned, int *) =
            blas ? tn_nv.cublasGetProperty : tn_nv.cusolverGetProperty;
        status = get(TN_MAJOR_VERSION, &major);
        status = status ? status : get(TN_MINOR_VERSION, &minor);
    }
    return status ? tn_library_outcome(CUDA_SUCCESS, name, status)
                  : Py_BuildValue("ii", major, minor);
}

static PyObject *load_library(PyObject *Py_UNUSED(module), PyObject *args)
{
    const char *name, *path;
    if (!PyArg_ParseTuple(args, "sy", &name, &path)) {
        return NULL;
    }
    void *library;
    WITHOUT_GIL(library, tn_library_open(path));
    if (!library) {
        return PyErr_Format(PyExc_OSError, "%s", tn_library_error());
    }
    const char *missing = resolve(name, library);
    return missing ? PyErr_Format(PyExc_OSError, "%s has no %s", path, missing) : version_of(name);
}

/* Returns SIZE_MAX if NVML does not list this process. In a container, it lists it under another
 * id. */
static size_t held_by_this_process(const tn_device *device)
{
    char bus[32];
    if (tn_cu.DeviceGetPCIBusId(bus, sizeof bus, device->handle)) {
        return SIZE_MAX;
    }
    struct nvmlDevice_st *card;
    tn_nvml_process processes[MAX_PROCESSES];
    unsigned count = MAX_PROCESSES;
    size_t held = SIZE_MAX;
    if (!tn_nv.nvmlDeviceGetHandleByPciBusId_v2(bus, &card) &&
        !tn_nv.nvmlDeviceGetComputeRunningProcesses_v3(card, &count, (void *)processes)) {
        for (unsigned each = 0; each < count; each++) {
            held = processes[each].pid == (unsigned)tn_process_id() ? processes[each].usedGpuMemory
                                                                    : held;
        }
    }
    return held;
}

static PyObject *process_memory(PyObject *Py_UNUSED(module), PyObject *capsule)
{
    tn_device *device;
    if (!tn_as_device(capsule, &device)) {
        return NULL;
    }
    size_t held;
    WITHOUT_GIL(held, held_by_this_process(device));
    return held == SIZE_MAX ? Py_NewRef(Py_None) : PyLong_FromSize_t(held);
}

PyMethodDef tn_library_functions[] = {
    {"load_library", load_library, METH_VARARGS, NULL},
    {"process_memory", process_memory, METH_O, NULL},
    {0},
};
