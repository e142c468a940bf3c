/* DLPack capsules over GPU memory, in the forms from before and after version 1.0. NumPy does the
 * same for the host's. Strides are in items. */
#include "binding.h"

#include <dlpack/dlpack.h>

#define MAX_DIMENSIONS 64

/* Exports use nothing newer than this, whichever version the header has. */
#define EXPORTED_VERSION ((DLPackVersion){1, 0})

/* Indexed by whether the capsule is versioned. */
static const char *const fresh_names[] = {"dltensor", "dltensor_versioned"};
static const char *const used_names[] = {"used_dltensor", "used_dltensor_versioned"};

typedef struct {
    union {
        DLManagedTensor legacy;
        DLManagedTensorVersioned versioned;
    };
    PyObject *owner;
    int64_t numbers[]; /* the shape, then the strides */
} exported;

/* Any thread may call this, at any time. If Python has shut down, the process is about to exit. */
static void delete_export(exported *self)
{
    if (Py_IsInitialized()) {
        PyGILState_STATE gil = PyGILState_Ensure();
        Py_DECREF(self->owner);
        PyGILState_Release(gil);
    }
    free(self);
}

static void delete_legacy(DLManagedTensor *self)
{
    delete_export(self->manager_ctx);
}

static void delete_versioned(DLManagedTensorVersioned *self)
{
    delete_export(self->manager_ctx);
}

/* Destroys a capsule that still owns its tensor. A consumer takes ownership by renaming it. */
static void delete_if_owned(PyObject *capsule)
{
    bool versioned = PyCapsule_IsValid(capsule, fresh_names[true]);
    if (!PyCapsule_IsValid(capsule, fresh_names[versioned])) {
        return;
    }
    void *managed = PyCapsule_GetPointer(capsule, fresh_names[versioned]);
    DLManagedTensorVersioned *newer = versioned ? managed : NULL;
    DLManagedTensor *older = versioned ? NULL : managed;
    PyObject *type, *value, *traceback;
    PyErr_Fetch(&type, &value, &traceback);
    if (newer && newer->deleter) {
        newer->deleter(newer);
    } else if (older && older->deleter) {
        older->deleter(older);
    }
    PyErr_Restore(type, value, traceback);
}

static PyObject *export_tensor(PyObject *Py_UNUSED(module), PyObject *args)
{
    PyObject *owner, *numbers;
    DLTensor made = {.dtype.lanes = 1};
    int device_type, versioned, copied;
    if (!PyArg_ParseTuple(args, "OO&(ii)(bb)O!pp", &owner, tn_as_pointer, &made.data, &device_type,
                          &made.device.device_id, &made.dtype.code, &made.dtype.bits, &PyTuple_Type,
                          &numbers, &versioned, &copied)) {
        return NULL;
    }
    made.device.device_type = (DLDeviceType)device_type;
    made.ndim = (int32_t)(PyTuple_Size(numbers) / 2);
    exported *self = malloc(sizeof *self + 2 * (size_t)made.ndim * sizeof *self->numbers);
    if (!self) {
        return PyErr_NoMemory();
    }
    for (int each = 0; each < 2 * made.ndim && !PyErr_Occurred(); each++) {
        self->numbers[each] = PyLong_AsLongLong(PyTuple_GetItem(numbers, each));
    }
    made.shape = self->numbers;
    made.strides = self->numbers + made.ndim;
    if (versioned) {
        self->versioned =
            (DLManagedTensorVersioned){.version = EXPORTED_VERSION,
                                       .manager_ctx = self,
                                       .deleter = delete_versioned,
                                       .flags = copied ? DLPACK_FLAG_BITMASK_IS_COPIED : 0,
                                       .dl_tensor = made};
    } else {
        self->legacy =
            (DLManagedTensor){.dl_tensor = made, .manager_ctx = self, .deleter = delete_legacy};
    }
    PyObject *capsule =
        PyErr_Occurred() ? NULL : PyCapsule_New(self, fresh_names[versioned], delete_if_owned);
    if (capsule) {
        self->owner = Py_NewRef(owner);
    } else {
        free(self);
    }
    return capsule;
}

static PyObject *tuple_of(const int64_t *numbers, int count)
{
    PyObject *tuple = PyTuple_New(count);
    for (int each = 0; tuple && each < count; each++) {
        PyObject *number = PyLong_FromLongLong(numbers[each]);
        if (!number || PyTuple_SetItem(tuple, each, number) != 0) {
            Py_CLEAR(tuple);
        }
    }
    return tuple;
}

static PyObject *import_tensor(PyObject *Py_UNUSED(module), PyObject *capsule)
{
    int versioned = PyCapsule_IsValid(capsule, fresh_names[true]);
    if (!PyCapsule_IsValid(capsule, fresh_names[versioned])) {
        return PyErr_Format(PyExc_BufferError,
                            "this is not a DLPack capsule, or it was used before");
    }
    void *managed = PyCapsule_GetPointer(capsule, fresh_names[versioned]);
    const DLManagedTensorVersioned *newer = versioned ? managed : NULL;
    const DLTensor *given = newer ? &newer->dl_tensor : &((DLManagedTensor *)managed)->dl_tensor;
    if (newer && newer->version.major != DLPACK_MAJOR_VERSION) {
        return PyErr_Format(PyExc_BufferError, "DLPack %u is not supported", newer->version.major);
    }
    if (given->ndim < 0 || given->ndim > MAX_DIMENSIONS) {
        return PyErr_Format(PyExc_BufferError, "an Array has at most %d dimensions, not %d",
                            MAX_DIMENSIONS, given->ndim);
    }
    PyObject *owner = PyCapsule_New(managed, fresh_names[versioned], delete_if_owned);
    if (!owner) {
        return NULL;
    }
    PyCapsule_SetName(capsule, used_names[versioned]);
    PyObject *strides = given->strides ? tuple_of(given->strides, given->ndim) : Py_NewRef(Py_None);
    return Py_BuildValue(
        "Nk(ii)(BBH)NNO", owner, (uintptr_t)given->data + given->byte_offset,
        (int)given->device.device_type, given->device.device_id, given->dtype.code,
        given->dtype.bits, given->dtype.lanes, tuple_of(given->shape, given->ndim), strides,
        newer && newer->flags & DLPACK_FLAG_BITMASK_READ_ONLY ? Py_True : Py_False);
}

PyMethodDef tn_dlpack_functions[] = {
    {"export_tensor", export_tensor, METH_VARARGS, NULL},
    {"import_tensor", import_tensor, METH_O, NULL},
    {0},
};
