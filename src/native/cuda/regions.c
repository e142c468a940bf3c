/* Returns regions to the driver. A region must wait until its devices are idle, but synchronizing
 * would invalidate a graph that is being captured. Only Python can find other libraries' streams.
 * So the region is added to each device's `deferred_frees`, and Python drops it when that is
 * safe. */
#include "binding.h"

#include "os/process.h"

#define REGION_CAPSULE "tenure.region"

typedef struct {
    tn_source *source;
    uintptr_t base;
    size_t size;
} region;

static void free_region(PyObject *capsule)
{
    region *self = PyCapsule_GetPointer(capsule, REGION_CAPSULE);
    PyThreadState *thread = PyEval_SaveThread();
    tn_free_region(self->source, self->base, self->size);
    PyEval_RestoreThread(thread);
    free(self);
}

/* Any device may have spilled to pinned memory. */
static bool may_use(const tn_device *device, const tn_source *source)
{
    return device->deferred_frees && (source == &device->source || source == &tn_pinned_source);
}

/* If the host has no memory even for this, the region leaks, which is safer than freeing it
 * early. */
static void defer_free(region retired)
{
    static atomic_size_t serial;
    region *copy = malloc(sizeof *copy);
    PyObject *key = copy ? PyLong_FromSize_t(serial++) : NULL;
    PyObject *capsule = key ? PyCapsule_New(copy, REGION_CAPSULE, NULL) : NULL;
    bool held = capsule != NULL;
    for (tn_device *each = tn_newest_device; each && held; each = each->older) {
        held = !may_use(each, retired.source) ||
               PyDict_SetItem(each->deferred_frees, key, capsule) == 0;
    }
    if (held) {
        *copy = retired;
        PyCapsule_SetDestructor(capsule, free_region);
    } else {
        free(copy);
        PyErr_Clear();
    }
    Py_XDECREF(capsule);
    Py_XDECREF(key);
}

/* After an error, the region stays deferred until the next attempt. */
static void release_deferred(const tn_source *source)
{
    for (tn_device *each = tn_newest_device; each; each = each->older) {
        if (may_use(each, source)) {
            Py_XDECREF(PyObject_CallNoArgs(each->release_deferred));
        }
        if (PyErr_Occurred()) {
            if (PyErr_ExceptionMatches(PyExc_KeyboardInterrupt)) {
                PyErr_SetInterrupt(); /* raises it again later, where it can propagate */
            }
            PyErr_Clear();
            return;
        }
    }
}

void tn_retire_region(tn_source *source, uintptr_t base, size_t size)
{
    if (tn_process_id() != tn_newest_device->owner || !Py_IsInitialized()) {
        return; /* the region is a parent process's, or Python is shutting down */
    }
    PyGILState_STATE gil = PyGILState_Ensure();
    PyObject *type, *value, *traceback;
    PyErr_Fetch(&type, &value, &traceback);
    defer_free((region){source, base, size});
    release_deferred(source);
    PyErr_Restore(type, value, traceback);
    PyGILState_Release(gil);
}

static PyObject *defer_region_frees(PyObject *Py_UNUSED(module), PyObject *args)
{
    tn_device *device;
    PyObject *held, *callback;
    if (!PyArg_ParseTuple(args, "O&O!O", tn_as_device, &device, &PyDict_Type, &held, &callback)) {
        return NULL;
    }
    device->release_deferred = Py_NewRef(callback);
    device->deferred_frees = Py_NewRef(held); /* last, since other threads test it */
    Py_RETURN_NONE;
}

PyMethodDef tn_region_functions[] = {
    {"defer_region_frees", defer_region_frees, METH_VARARGS, NULL},
    {0},
};
