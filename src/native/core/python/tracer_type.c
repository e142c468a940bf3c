#include "python/tracer_type.h"

#include "allocator/allocator.h"
#include "allocator/sites.h"
#include "allocator/tracer.h"
#include "os/lock.h"
#include "python/types.h"

#include <string.h>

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

/* Steals the reference to `item`. On an error, it clears the list too. */
static void append(PyObject **list, PyObject *item)
{
    if (*list && (!item || PyList_Append(*list, item) != 0)) {
        Py_CLEAR(*list);
    }
    Py_XDECREF(item);
}

static PyObject *places_of(const tn_tracer *tracer)
{
    PyObject *list = PyList_New(0);
    for (int each = 0; list && each < TN_TRACED_PLACES && tracer->places[each].place; each++) {
        const tn_traced_place *place = &tracer->places[each];
        const tn_address_space *space = &tracer->spaces[place->space];
        append(&list, Py_BuildValue("kkkkkd", place->place->root->id, place->live, place->peak,
                                    tracer->last.cached[each], space->peak, space->peak_time));
    }
    return list;
}

static PyObject *rows_of(const tn_tracer *tracer)
{
    PyObject *list = PyList_New(0);
    for (const tn_trace_row *row = tracer->rows; list && row < tracer->rows + TN_TRACE_ROWS;
         row++) {
        if (row->place) {
            PyObject *line = PyUnicode_DecodeFSDefault(row->site ? tn_site_text(row->site) : "");
            append(&list, Py_BuildValue("iNkkkkkkk", row->place - 1, line, row->live, row->blocks,
                                        tn_row_at_peak(tracer, row), row->peak, row->total,
                                        row->count, row->spilled));
        }
    }
    return list;
}

/* Reads from a copy, because no Python may run under the lock. */
static PyObject *tracer_read(PyObject *self, PyObject *Py_UNUSED(unused))
{
    tn_tracer *copy = PyMem_Malloc(sizeof *copy);
    if (!copy) {
        return PyErr_NoMemory();
    }
    tn_lock();
    tn_tracer_sample(((Tracer *)self)->tracer);
    memcpy(copy, ((Tracer *)self)->tracer, sizeof *copy);
    tn_unlock();
    PyObject *places = places_of(copy), *rows = places ? rows_of(copy) : NULL;
    Py_ssize_t size = (Py_ssize_t)((copy->interval + 1) * sizeof(tn_interval));
    PyObject *intervals = rows ? PyBytes_FromStringAndSize((char *)copy->intervals, size) : NULL;
    PyObject *result = intervals ? Py_BuildValue("ddOOkNk", copy->now, copy->width, places, rows,
                                                 copy->interval + 1, intervals, copy->last.resident)
                                 : NULL;
    Py_XDECREF(places);
    Py_XDECREF(rows);
    PyMem_Free(copy);
    return result;
}

static PyMethodDef methods[] = {
    {"stop", tracer_stop, METH_NOARGS, NULL},
    {"read", tracer_read, METH_NOARGS, NULL},
    {0},
};

static PyType_Slot slots[] = {{Py_tp_dealloc, tracer_dealloc}, {Py_tp_methods, methods}, {0}};

static PyMethodDef functions[] = {
    {"start_tracer", start_tracer, METH_NOARGS, NULL},
    {0},
};

bool tn_register_tracers(PyObject *module)
{
    return (tracer_type = tn_add_type(module, "tenure._core.Tracer", sizeof(Tracer), slots)) &&
           PyModule_AddFunctions(module, functions) == 0;
}
