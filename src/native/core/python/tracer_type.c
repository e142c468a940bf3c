#include "python/tracer_type.h"

#include "allocator/allocator.h"
#include "allocator/sites.h"
#include "allocator/tracer.h"
#include "os/lock.h"
#include "python/types.h"
#include "run/record.h"

typedef struct {
    PyObject_HEAD
    tn_tracer *tracer;
} Tracer;

static PyTypeObject *tracer_type;

static PyObject *start_tracer(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused))
{
    tn_tracer *tracer = PyMem_Calloc(1, sizeof *tracer);
    Tracer *self = tracer ? PyObject_New(Tracer, tracer_type) : NULL;
    if (!self) {
        PyMem_Free(tracer);
        return PyErr_NoMemory();
    }
    tn_lock();
    tn_reset_recent(); /* the fast path is not traced */
    tn_tracer_start(self->tracer = tracer);
    tn_unlock();
    return (PyObject *)self;
}

static PyObject *tracer_stop(PyObject *self, PyObject *Py_UNUSED(unused))
{
    tn_lock();
    tn_tracer_stop(((Tracer *)self)->tracer);
    tn_unlock();
    Py_RETURN_NONE;
}

static void tracer_dealloc(PyObject *self)
{
    Py_DecRef(tracer_stop(self, NULL));
    PyMem_Free(((Tracer *)self)->tracer);
    tn_free_object(self);
}

static PyObject *lines_of(const tn_tracer *tracer)
{
    PyObject *list = PyList_New((Py_ssize_t)tracer->rows_used);
    for (size_t each = 0; list && each < tracer->rows_used; each++) {
        uint16_t site = tracer->rows[each].site;
        PyObject *line = PyUnicode_DecodeFSDefault(site ? tn_site_text(site) : "");
        if (!line || PyList_SetItem(list, (Py_ssize_t)each, line) != 0) {
            Py_CLEAR(list);
        }
    }
    return list;
}

/* Reads from a copy, because no Python may run under the lock. */
static PyObject *tracer_read(PyObject *self, PyObject *Py_UNUSED(unused))
{
    PyObject *bytes = PyByteArray_FromStringAndSize(NULL, sizeof(tn_tracer));
    if (!bytes) {
        return NULL;
    }
    tn_tracer *copy = (tn_tracer *)PyByteArray_AsString(bytes);
    tn_lock();
    tn_tracer_sample(((Tracer *)self)->tracer);
    *copy = *((Tracer *)self)->tracer;
    tn_unlock();
    PyObject *lines = lines_of(copy), *result = lines ? PyTuple_Pack(2, bytes, lines) : NULL;
    Py_XDECREF(lines);
    Py_DECREF(bytes);
    return result;
}

static PyObject *start_record(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused))
{
    tn_record_start();
    return PyBool_FromLong(tn_recording());
}

static PyObject *leave_trace(PyObject *Py_UNUSED(module), PyObject *json)
{
    char *text;
    Py_ssize_t size;
    if (PyBytes_AsStringAndSize(json, &text, &size) != 0) {
        return NULL;
    }
    tn_record_leave_trace(text, (size_t)size);
    Py_RETURN_NONE;
}

static PyMethodDef methods[] = {
    {"stop", tracer_stop, METH_NOARGS, NULL},
    {"read", tracer_read, METH_NOARGS, NULL},
    {0},
};

static PyType_Slot slots[] = {{Py_tp_dealloc, tracer_dealloc}, {Py_tp_methods, methods}, {0}};

static PyMethodDef functions[] = {
    {"start_tracer", start_tracer, METH_NOARGS, NULL},
    {"start_record", start_record, METH_NOARGS, NULL},
    {"leave_trace", leave_trace, METH_O, NULL},
    {0},
};

bool tn_register_tracers(PyObject *module)
{
    return (tracer_type = tn_add_type(module, "tenure._core.Tracer", sizeof(Tracer), slots)) &&
           PyModule_AddFunctions(module, functions) == 0;
}
