/* A plugin's _native module: starting the driver, and opening devices. */
#include "binding.h"

#include "python/os/gil.h"

static PyObject *driver_error, *library_error;

PyObject *tn_outcome(CUresult result)
{
    if (result == CUDA_SUCCESS) {
        Py_RETURN_NONE;
    }
    PyObject *code = PyLong_FromLong(result);
    if (code) {
        PyErr_SetObject(driver_error, code);
        Py_DECREF(code);
    }
    return NULL;
}

PyObject *tn_library_outcome(CUresult result, const char *library, unsigned status)
{
    if (result || !status) {
        return tn_outcome(result);
    }
    bool blas = strcmp(library, "cuBLAS") == 0, solver = strcmp(library, "cuSOLVER") == 0;
    bool no_memory = (blas && status == TN_CUBLAS_STATUS_ALLOC_FAILED) ||
                     (solver && status == TN_CUSOLVER_STATUS_ALLOC_FAILED);
    const char *text = blas                           ? tn_nv.cublasGetStatusName(status)
                       : solver                       ? "see cusolverStatus_t"
                       : strcmp(library, "NVML") == 0 ? "see nvmlReturn_t"
                                                      : tn_nv.ncclGetErrorString(status);
    PyObject *message = PyUnicode_FromFormat("%s gave status %u (%s)", library, status, text);
    PyObject *arguments = Py_BuildValue("NO", message, no_memory ? Py_True : Py_False);
    if (arguments) {
        PyErr_SetObject(library_error, arguments);
        Py_DECREF(arguments);
    }
    return NULL;
}

int tn_as_device(PyObject *capsule, void *device)
{
    return (*(tn_device **)device = PyCapsule_GetPointer(capsule, TN_SOURCE_CAPSULE)) != NULL;
}

int tn_as_pointer(PyObject *number, void *pointer)
{
    void *value = PyLong_AsVoidPtr(number);
    memcpy(pointer, &value, sizeof value); /* it may be any kind of pointer, or a CUdeviceptr */
    return value || !PyErr_Occurred();
}

static PyObject *load(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused))
{
    const char *problem = tn_driver_load();
    if (problem) {
        return PyErr_Format(PyExc_OSError, "%s", problem);
    }
    int version;
    CUresult result = tn_cu.DriverGetVersion(&version);
    return result ? tn_outcome(result) : PyLong_FromLong(version);
}

static PyObject *start(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused))
{
    int count;
    CUresult result;
    WITHOUT_GIL(result, tn_cu.Init(0));
    if (result || (result = tn_cu.DeviceGetCount(&count))) {
        return tn_outcome(result);
    }
    return PyLong_FromLong(count);
}

static PyObject *explain(PyObject *Py_UNUSED(module), PyObject *args)
{
    int code;
    if (!PyArg_ParseTuple(args, "i", &code)) {
        return NULL;
    }
    const char *name, *text;
    if (tn_cu.GetErrorName((CUresult)code, &name) || tn_cu.GetErrorString((CUresult)code, &text)) {
        return PyUnicode_FromFormat("CUDA error %d", code);
    }
    return PyUnicode_FromFormat("%s (%s)", text, name);
}

static PyObject *describe(PyObject *Py_UNUSED(module), PyObject *args)
{
    int ordinal, major, minor;
    if (!PyArg_ParseTuple(args, "i", &ordinal)) {
        return NULL;
    }
    CUdevice device;
    char name[256] = "";
    size_t total;
    CUdevice_attribute major_key = CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR;
    CUdevice_attribute minor_key = CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR;
    CUresult result;
    if ((result = tn_cu.DeviceGet(&device, ordinal)) ||
        (result = tn_cu.DeviceGetName(name, sizeof name - 1, device)) ||
        (result = tn_cu.DeviceGetAttribute(&major, major_key, device)) ||
        (result = tn_cu.DeviceGetAttribute(&minor, minor_key, device)) ||
        (result = tn_cu.DeviceTotalMem(&total, device))) {
        return tn_outcome(result);
    }
    return Py_BuildValue("sik", name, major * 10 + minor, total);
}

static PyObject *open_device(PyObject *Py_UNUSED(module), PyObject *args)
{
    int ordinal;
    if (!PyArg_ParseTuple(args, "i", &ordinal)) {
        return NULL;
    }
    tn_device *device = malloc(sizeof *device);
    if (!device) {
        return PyErr_NoMemory();
    }
    CUresult result;
    WITHOUT_GIL(result, tn_device_open(device, ordinal));
    if (result) {
        free(device);
        return tn_outcome(result);
    }
    return PyCapsule_New(device, TN_SOURCE_CAPSULE, NULL);
}

static PyObject *pinned_source(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused))
{
    return PyCapsule_New(&tn_pinned_source, TN_SOURCE_CAPSULE, NULL);
}

static PyObject *memory(PyObject *Py_UNUSED(module), PyObject *capsule)
{
    tn_device *device;
    if (!tn_as_device(capsule, &device)) {
        return NULL;
    }
    size_t available = 0, total = 0;
    CUresult result;
    ON_DEVICE(result, device, tn_cu.MemGetInfo(&available, &total));
    return result ? tn_outcome(result)
                  : Py_BuildValue("kkk", available, total, (size_t)device->held);
}

static PyObject *call_on_device(PyObject *Py_UNUSED(module), PyObject *args)
{
    tn_device *device;
    PyObject *function;
    if (!PyArg_ParseTuple(args, "O&O", tn_as_device, &device, &function)) {
        return NULL;
    }
    CUresult result = tn_enter(device);
    if (result) {
        return tn_outcome(result);
    }
    PyObject *returned = PyObject_CallNoArgs(function);
    tn_leave(CUDA_SUCCESS);
    return returned;
}

static PyMethodDef functions[] = {
    {"load", load, METH_NOARGS, NULL},
    {"start", start, METH_NOARGS, NULL},
    {"explain", explain, METH_VARARGS, NULL},
    {"describe", describe, METH_VARARGS, NULL},
    {"open_device", open_device, METH_VARARGS, NULL},
    {"pinned_source", pinned_source, METH_NOARGS, NULL},
    {"memory", memory, METH_O, NULL},
    {"call_on_device", call_on_device, METH_VARARGS, NULL},
    {0},
};

static PyModuleDef definition = {
    PyModuleDef_HEAD_INIT,
    .m_name = TN_PACKAGE "._native",
    .m_size = -1,
    .m_methods = functions,
};

static bool fill_module(PyObject *module)
{
    extern const char tn_fatbin_architectures[];
    PyMethodDef *more[] = {tn_work_functions,       tn_library_functions, tn_algebra_functions,
                           tn_collective_functions, tn_dlpack_functions,  tn_region_functions};
    for (size_t each = 0; each < sizeof more / sizeof *more; each++) {
        if (PyModule_AddFunctions(module, more[each]) != 0) {
            return false;
        }
    }
    return (driver_error = PyErr_NewException(TN_PACKAGE "._native.DriverError", NULL, NULL)) &&
           (library_error = PyErr_NewException(TN_PACKAGE "._native.LibraryError", NULL, NULL)) &&
           PyModule_AddObjectRef(module, "DriverError", driver_error) == 0 &&
           PyModule_AddObjectRef(module, "LibraryError", library_error) == 0 &&
           PyModule_AddIntMacro(module, CUDA_VERSION) == 0 &&
           PyModule_AddStringConstant(module, "ARCHITECTURES", tn_fatbin_architectures) == 0;
}

PyMODINIT_FUNC PyInit__native(void)
{
    PyObject *module = tn_create_module(&definition);
    if (module && !fill_module(module)) {
        Py_CLEAR(module);
    }
    return module;
}
