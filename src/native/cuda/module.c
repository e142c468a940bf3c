/* A plugin's _native module: the Python face of the driver. The `Driver` protocol in
 * src/tenure/_backends/plugin.py documents each name. */
#include <Python.h>

#include "device.h"

#include <stdbool.h>

static PyObject *driver_error;
static bool loaded;

/* Driver calls can block for as long as the device is busy. */
#define WITHOUT_GIL(result, call)                                                                  \
    do {                                                                                           \
        PyThreadState *thread = PyEval_SaveThread();                                               \
        (result) = (call);                                                                         \
        PyEval_RestoreThread(thread);                                                              \
    } while (0)

/* Raises DriverError(code) for a failed call, and otherwise returns None. */
static PyObject *outcome(CUresult result)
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

static bool require_driver(void)
{
    if (!loaded) {
        PyErr_SetString(PyExc_RuntimeError, "the driver is not loaded");
    }
    return loaded;
}

/* An "O&" converter. A device is the capsule of its source. */
static int parse_device(PyObject *capsule, void *device)
{
    return (*(tn_device **)device = PyCapsule_GetPointer(capsule, TN_SOURCE_CAPSULE)) != NULL;
}

static PyObject *load(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused))
{
    const char *problem = loaded ? NULL : tn_driver_load();
    if (problem) {
        return PyErr_Format(PyExc_OSError, "%s", problem);
    }
    loaded = true;
    int version;
    CUresult result = tn_cu.DriverGetVersion(&version);
    return result ? outcome(result) : PyLong_FromLong(version);
}

static PyObject *start(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused))
{
    if (!require_driver()) {
        return NULL;
    }
    int count;
    CUresult result;
    WITHOUT_GIL(result, tn_cu.Init(0));
    if (result || (result = tn_cu.DeviceGetCount(&count))) {
        return outcome(result);
    }
    return PyLong_FromLong(count);
}

static PyObject *explain(PyObject *Py_UNUSED(module), PyObject *args)
{
    int code;
    if (!PyArg_ParseTuple(args, "i", &code) || !require_driver()) {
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
    if (!PyArg_ParseTuple(args, "i", &ordinal) || !require_driver()) {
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
        return outcome(result);
    }
    return Py_BuildValue("sik", name, major * 10 + minor, total);
}

static PyObject *open_device(PyObject *Py_UNUSED(module), PyObject *args)
{
    int ordinal;
    if (!PyArg_ParseTuple(args, "i", &ordinal) || !require_driver()) {
        return NULL;
    }
    tn_device *device = malloc(sizeof *device); /* a source lives as long as the process */
    if (!device) {
        return PyErr_NoMemory();
    }
    CUresult result;
    WITHOUT_GIL(result, tn_device_open(device, ordinal));
    PyObject *capsule = result ? outcome(result) : PyCapsule_New(device, TN_SOURCE_CAPSULE, NULL);
    if (!capsule) {
        free(device);
    }
    return capsule;
}

static PyObject *copy(PyObject *args, bool to_gpu)
{
    tn_device *device;
    CUdeviceptr address;
    Py_buffer host;
    if (!PyArg_ParseTuple(args, to_gpu ? "O&Ky*" : "O&Kw*", parse_device, &device, &address,
                          &host)) {
        return NULL;
    }
    size_t size = (size_t)host.len;
    CUresult result;
    WITHOUT_GIL(result, to_gpu ? tn_device_upload(device, address, host.buf, size)
                               : tn_device_download(device, host.buf, address, size));
    PyBuffer_Release(&host);
    return outcome(result);
}

static PyObject *upload(PyObject *Py_UNUSED(module), PyObject *args)
{
    return copy(args, true);
}

static PyObject *download(PyObject *Py_UNUSED(module), PyObject *args)
{
    return copy(args, false);
}

static PyObject *fill(PyObject *Py_UNUSED(module), PyObject *args)
{
    tn_device *device;
    CUdeviceptr address;
    size_t count;
    Py_buffer item;
    if (!PyArg_ParseTuple(args, "O&Kky*", parse_device, &device, &address, &count, &item)) {
        return NULL;
    }
    CUresult result;
    WITHOUT_GIL(result, tn_device_fill(device, address, count, item.buf, (size_t)item.len));
    PyBuffer_Release(&item);
    return outcome(result);
}

static PyObject *synchronize(PyObject *Py_UNUSED(module), PyObject *capsule)
{
    tn_device *device;
    if (!parse_device(capsule, &device)) {
        return NULL;
    }
    CUresult result;
    WITHOUT_GIL(result, tn_device_synchronize(device));
    return outcome(result);
}

static PyObject *memory(PyObject *Py_UNUSED(module), PyObject *capsule)
{
    tn_device *device;
    if (!parse_device(capsule, &device)) {
        return NULL;
    }
    size_t available, total;
    CUresult result;
    WITHOUT_GIL(result, tn_device_memory(device, &available, &total));
    return result ? outcome(result) : Py_BuildValue("kk", available, total);
}

static PyMethodDef functions[] = {
    {"load", load, METH_NOARGS, NULL},
    {"start", start, METH_NOARGS, NULL},
    {"explain", explain, METH_VARARGS, NULL},
    {"describe", describe, METH_VARARGS, NULL},
    {"open_device", open_device, METH_VARARGS, NULL},
    {"upload", upload, METH_VARARGS, NULL},
    {"download", download, METH_VARARGS, NULL},
    {"fill", fill, METH_VARARGS, NULL},
    {"synchronize", synchronize, METH_O, NULL},
    {"memory", memory, METH_O, NULL},
    {0},
};

static PyModuleDef definition = {
    PyModuleDef_HEAD_INIT,
    .m_name = TN_PACKAGE "._native",
    .m_size = -1,
    .m_methods = functions,
};

PyMODINIT_FUNC PyInit__native(void)
{
    extern const char tn_fatbin_architectures[];
    PyObject *module = PyModule_Create(&definition);
    if (module &&
        (!(driver_error = PyErr_NewException(TN_PACKAGE "._native.DriverError", NULL, NULL)) ||
         PyModule_AddObjectRef(module, "DriverError", driver_error) < 0 ||
         PyModule_AddIntMacro(module, CUDA_VERSION) < 0 ||
         PyModule_AddStringConstant(module, "ARCHITECTURES", tn_fatbin_architectures) < 0)) {
        Py_CLEAR(module);
    }
    return module;
}
