/* DLPack capsules over GPU memory, in the forms from before and after version 1.0. NumPy does the
 * same for the host's. Strides are in items. */
#include "binding.h"

#define MAX_DIMENSIONS 64
#define READ_ONLY 1
#define IS_COPIED 2

typedef struct {
    void *data;
    int32_t device_type, device_id;
    int32_t ndim;
    uint8_t code, bits;
    uint16_t streams;
    int64_t *shape, *strides;
    uint64_t byte_offset;
} tensor;

typedef struct {
    tensor tensor;
    void *manager;
    void (*deleter)(void *self);
} legacy;

typedef struct {
    uint32_t major, minor;
    void *manager;
    void (*deleter)(void *self);
    uint64_t flags;
    tensor tensor;
} versioned;

/* By whether the form is versioned. */
static const char *const fresh_names[] = {"dltensor", "dltensor_versioned"};
static const char *const used_names[] = {"used_dltensor", "used_dltensor_versioned"};

typedef struct {
    union { /* first, since a deleter is given its address */
        legacy legacy;
        versioned versioned;
    };
    PyObject *owner;
    int64_t numbers[]; /* the shape, then the strides */
} exported;

/* Any thread may call it, at any time. After Python has ended, the process is about to. */
static void delete_export(void *self)
{
    if (Py_IsInitialized()) {
        PyGILState_STATE gil = PyGILState_Ensure();
        Py_DECREF(((exported *)self)->owner);
        PyGILState_Release(gil);
    }
    free(self);
}

/* Destroys a capsule that still owns its tensor. A consumer takes it over by changing the name. */
static void delete_if_owned(PyObject *capsule)
{
    for (int form = 0; form < 2; form++) {
        if (PyCapsule_IsValid(capsule, fresh_names[form])) {
            void *managed = PyCapsule_GetPointer(capsule, fresh_names[form]);
            void (*deleter)(void *) =
                form ? ((versioned *)managed)->deleter : ((legacy *)managed)->deleter;
            PyObject *type, *value, *traceback;
            PyErr_Fetch(&type, &value, &traceback);
            if (deleter) {
                deleter(managed);
            }
            PyErr_Restore(type, value, traceback);
        }
    }
}

static PyObject *export_tensor(PyObject *Py_UNUSED(module), PyObject *args)
{
    PyObject *owner, *numbers;
    tensor made = {.streams = 1};
    int form, copied;
    if (!PyArg_ParseTuple(args, "OO&(ii)(bb)O!pp", &owner, tn_as_pointer, &made.data,
                          &made.device_type, &made.device_id, &made.code, &made.bits, &PyTuple_Type,
                          &numbers, &form, &copied)) {
        return NULL;
    }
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
    if (form) {
        self->versioned = (versioned){1, 0, self, delete_export, copied ? IS_COPIED : 0, made};
    } else {
        self->legacy = (legacy){made, self, delete_export};
    }
    PyObject *capsule =
        PyErr_Occurred() ? NULL : PyCapsule_New(self, fresh_names[form], delete_if_owned);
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
    int form = PyCapsule_IsValid(capsule, fresh_names[1]);
    if (!PyCapsule_IsValid(capsule, fresh_names[form])) {
        return PyErr_Format(PyExc_BufferError,
                            "this is not a DLPack capsule, or it was used before");
    }
    void *managed = PyCapsule_GetPointer(capsule, fresh_names[form]);
    const versioned *newer = form ? managed : NULL;
    const tensor *given = newer ? &newer->tensor : &((legacy *)managed)->tensor;
    if (newer && newer->major != 1) {
        return PyErr_Format(PyExc_BufferError, "DLPack %u is not supported", newer->major);
    }
    if (given->ndim < 0 || given->ndim > MAX_DIMENSIONS) {
        return PyErr_Format(PyExc_BufferError, "an Array has at most %d dimensions, not %d",
                            MAX_DIMENSIONS, given->ndim);
    }
    PyObject *owner = PyCapsule_New(managed, fresh_names[form], delete_if_owned);
    if (!owner) {
        return NULL;
    }
    PyCapsule_SetName(capsule, used_names[form]);
    PyObject *strides = given->strides ? tuple_of(given->strides, given->ndim) : Py_NewRef(Py_None);
    return Py_BuildValue("Nk(ii)(BBH)NNO", owner, (uintptr_t)given->data + given->byte_offset,
                         given->device_type, given->device_id, given->code, given->bits,
                         given->streams, tuple_of(given->shape, given->ndim), strides,
                         newer && newer->flags & READ_ONLY ? Py_True : Py_False);
}

PyMethodDef tn_dlpack_functions[] = {
    {"export_tensor", export_tensor, METH_VARARGS, NULL},
    {"import_tensor", import_tensor, METH_O, NULL},
    {0},
};
