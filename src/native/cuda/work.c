/* Streams and events, and the copies and kernels that are queued on them. */
#include "binding.h"

#define EVENT_CAPSULE "tenure.event"

static PyObject *create_stream(PyObject *Py_UNUSED(module), PyObject *capsule)
{
    tn_device *device;
    if (!tn_as_device(capsule, &device)) {
        return NULL;
    }
    CUstream stream = NULL;
    CUresult result;
    ON_DEVICE(result, device, tn_cu.StreamCreate(&stream, CU_STREAM_NON_BLOCKING));
    return result ? tn_outcome(result) : PyLong_FromVoidPtr(stream);
}

static PyObject *synchronize_stream(PyObject *Py_UNUSED(module), PyObject *args)
{
    tn_device *device;
    CUstream stream;
    if (!PyArg_ParseTuple(args, "O&O&", DEVICE_AND_STREAM)) {
        return NULL;
    }
    CUresult result;
    ON_STREAM(result, device, stream, tn_cu.StreamSynchronize(stream));
    return tn_outcome(result);
}

static PyObject *synchronize_device(PyObject *Py_UNUSED(module), PyObject *capsule)
{
    tn_device *device;
    if (!tn_as_device(capsule, &device)) {
        return NULL;
    }
    CUresult result;
    ON_DEVICE(result, device, tn_cu.CtxSynchronize());
    return tn_outcome(result);
}

static PyObject *is_capturing(PyObject *Py_UNUSED(module), PyObject *args)
{
    tn_device *device;
    PyObject *streams;
    if (!PyArg_ParseTuple(args, "O&O!", tn_as_device, &device, &PyTuple_Type, &streams)) {
        return NULL;
    }
    Py_ssize_t count = PyTuple_Size(streams);
    CUstream *handles = malloc((size_t)(count + 1) * sizeof *handles);
    if (!handles) {
        return PyErr_NoMemory();
    }
    for (Py_ssize_t each = 0; each < count; each++) {
        if (!tn_as_pointer(PyTuple_GetItem(streams, each), &handles[each])) {
            free(handles);
            return NULL;
        }
    }
    CUresult result;
    ON_DEVICE(result, device, tn_check_captures(handles, (size_t)count));
    free(handles);
    bool capturing = result == CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
    return result && !capturing ? tn_outcome(result) : PyBool_FromLong(capturing);
}

/* The context pointer of an event's capsule is its device. */

static void destroy_event(PyObject *capsule)
{
    if (tn_enter_to_release(PyCapsule_GetContext(capsule))) {
        tn_leave(tn_cu.EventDestroy(PyCapsule_GetPointer(capsule, EVENT_CAPSULE)));
    }
}

static int as_event(PyObject *capsule, void *event)
{
    return (*(CUevent *)event = PyCapsule_GetPointer(capsule, EVENT_CAPSULE)) != NULL;
}

static CUresult record(CUevent *event, CUstream stream)
{
    CUresult result = tn_cu.EventCreate(event, CU_EVENT_DISABLE_TIMING);
    if (!result && (result = tn_cu.EventRecord(*event, stream))) {
        (void)tn_cu.EventDestroy(*event);
    }
    return result;
}

static PyObject *record_event(PyObject *Py_UNUSED(module), PyObject *args)
{
    tn_device *device;
    CUstream stream;
    /* The capsule is created first, so that nothing can fail once the event exists. */
    PyObject *capsule = PyArg_ParseTuple(args, "O&O&", DEVICE_AND_STREAM)
                            ? PyCapsule_New(device, EVENT_CAPSULE, NULL)
                            : NULL;
    if (!capsule) {
        return NULL;
    }
    CUevent event = NULL;
    CUresult result;
    ON_STREAM(result, device, stream, record(&event, stream));
    if (result) {
        Py_DECREF(capsule);
        return tn_outcome(result);
    }
    PyCapsule_SetPointer(capsule, event);
    PyCapsule_SetContext(capsule, device);
    PyCapsule_SetDestructor(capsule, destroy_event);
    return capsule;
}

static PyObject *wait_for_event(PyObject *Py_UNUSED(module), PyObject *args)
{
    tn_device *device;
    CUstream stream;
    CUevent event;
    if (!PyArg_ParseTuple(args, "O&O&O&", DEVICE_AND_STREAM, as_event, &event)) {
        return NULL;
    }
    CUresult result;
    ON_STREAM(result, device, stream, tn_cu.StreamWaitEvent(stream, event, 0));
    return tn_outcome(result);
}

static PyObject *is_event_complete(PyObject *Py_UNUSED(module), PyObject *args)
{
    tn_device *device;
    CUevent event;
    int wait;
    if (!PyArg_ParseTuple(args, "O&O&p", tn_as_device, &device, as_event, &event, &wait)) {
        return NULL;
    }
    CUresult result;
    ON_DEVICE(result, device, wait ? tn_cu.EventSynchronize(event) : tn_cu.EventQuery(event));
    return result && result != CUDA_ERROR_NOT_READY ? tn_outcome(result) : PyBool_FromLong(!result);
}

static PyObject *copy(PyObject *Py_UNUSED(module), PyObject *args)
{
    tn_device *device;
    CUstream stream;
    CUdeviceptr to, from;
    size_t size;
    if (!PyArg_ParseTuple(args, "O&O&KKk", DEVICE_AND_STREAM, &to, &from, &size)) {
        return NULL;
    }
    CUresult result;
    ON_STREAM(result, device, stream,
              size ? tn_cu.MemcpyAsync(to, from, size, stream) : CUDA_SUCCESS);
    return tn_outcome(result);
}

static PyObject *launch(tn_device *device, CUstream stream, tn_kernel kernel, size_t items,
                        void **arguments)
{
    CUresult result = CUDA_SUCCESS;
    if (items) {
        ON_STREAM(result, device, stream, tn_launch(device, stream, kernel, items, arguments));
    }
    return tn_outcome(result);
}

static PyObject *fill(PyObject *Py_UNUSED(module), PyObject *args)
{
    tn_device *device;
    CUstream stream;
    unsigned long long data, count, low, high;
    unsigned width;
    if (!PyArg_ParseTuple(args, "O&O&KKIKK", DEVICE_AND_STREAM, &data, &count, &width, &low,
                          &high)) {
        return NULL;
    }
    return launch(device, stream, TN_FILL, count, (void *[]){&data, &count, &width, &low, &high});
}

static PyObject *clear_triangle(PyObject *Py_UNUSED(module), PyObject *args)
{
    tn_device *device;
    CUstream stream;
    unsigned long long data, count, side;
    unsigned words, above;
    if (!PyArg_ParseTuple(args, "O&O&KKKII", DEVICE_AND_STREAM, &data, &count, &side, &words,
                          &above)) {
        return NULL;
    }
    void *arguments[] = {&data, &count, &side, &words, &above};
    return launch(device, stream, TN_CLEAR_TRIANGLE, count * side * side * words, arguments);
}

static PyObject *check_bytes(PyObject *Py_UNUSED(module), PyObject *args)
{
    tn_device *device;
    CUstream stream;
    unsigned long long data, count, found;
    unsigned expected;
    if (!PyArg_ParseTuple(args, "O&O&KKIK", DEVICE_AND_STREAM, &data, &count, &expected, &found)) {
        return NULL;
    }
    void *arguments[] = {&data, &count, &expected, &found};
    return launch(device, stream, TN_CHECK_BYTES, count, arguments);
}

PyMethodDef tn_work_functions[] = {
    {"create_stream", create_stream, METH_O, NULL},
    {"synchronize_stream", synchronize_stream, METH_VARARGS, NULL},
    {"synchronize_device", synchronize_device, METH_O, NULL},
    {"is_capturing", is_capturing, METH_VARARGS, NULL},
    {"record_event", record_event, METH_VARARGS, NULL},
    {"wait_for_event", wait_for_event, METH_VARARGS, NULL},
    {"is_event_complete", is_event_complete, METH_VARARGS, NULL},
    {"copy", copy, METH_VARARGS, NULL},
    {"fill", fill, METH_VARARGS, NULL},
    {"clear_triangle", clear_triangle, METH_VARARGS, NULL},
    {"check_bytes", check_bytes, METH_VARARGS, NULL},
    {0},
};
