/* A stand-in can end up anywhere: in a list, in an attribute, in another library. It must then be
 * a real array, and no code can find the references to it. So it becomes one in place.
 *
 * It is made by NumPy as an ndarray with the right shape and dtype and no memory, and is given
 * another type, as an assignment to `__class__` would. That type does not derive from ndarray, so
 * NumPy reads none of its fields. Its `base` holds its Variable. To become real, it takes the
 * fields of a view of the computed array, and its own type back. _fusion/methods.py adds the
 * methods. */
#include "stand_in.h"

#include "python/os/gil.h"

#include <string.h>
#include <structmember.h>

#define VIEW_FLAGS                                                                                 \
    (NPY_ARRAY_C_CONTIGUOUS | NPY_ARRAY_F_CONTIGUOUS | NPY_ARRAY_ALIGNED | NPY_ARRAY_WRITEABLE)

/* It is never freed, so its instances need not hold references to it. */
static PyTypeObject *stand_in_type;
static PyObject *claimed_class_name, *expose_name;

static PyObject *new_stand_in(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    static max_align_t nothing;
    PyObject *variable, *shape;
    PyArray_Descr *dtype;
    if (!PyArg_ParseTuple(arguments, "OOO!", &variable, &shape, &PyArrayDescr_Type, &dtype)) {
        return NULL;
    }
    npy_intp lengths[NPY_MAXDIMS];
    int axes = PyArray_IntpFromSequence(shape, lengths, NPY_MAXDIMS);
    if (axes < 0) {
        return NULL;
    }
    Py_INCREF((PyObject *)dtype);
    PyObject *self =
        PyArray_NewFromDescr(&PyArray_Type, dtype, axes, lengths, NULL, &nothing, 0, NULL);
    if (self) {
        ((PyArrayObject_fields *)self)->base = Py_NewRef(variable);
        Py_SET_TYPE(self, stand_in_type);
    }
    return self;
}

static PyObject *become_view(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    PyArrayObject_fields *self;
    PyArrayObject *value;
    if (!PyArg_ParseTuple(arguments, "O!O!", stand_in_type, &self, &PyArray_Type, &value)) {
        return NULL;
    }
    if (self->nd != PyArray_NDIM(value) || self->descr->type_num != PyArray_TYPE(value) ||
        !PyArray_CompareLists(self->dimensions, PyArray_DIMS(value), self->nd)) {
        PyErr_SetString(PyExc_ValueError, "an array changed its shape or dtype in a fused call");
        return NULL;
    }
    self->data = PyArray_BYTES(value);
    memcpy(self->strides, PyArray_STRIDES(value), (size_t)self->nd * sizeof(npy_intp));
    self->flags = PyArray_FLAGS(value) & VIEW_FLAGS;
    Py_SET_TYPE((PyObject *)self, &PyArray_Type);
    PyObject *variable = self->base;
    self->base = Py_NewRef((PyObject *)value);
    Py_DECREF(variable);
    Py_RETURN_NONE;
}

static PyObject *get_variable(PyObject *self, void *Py_UNUSED(closure))
{
    return Py_NewRef(((PyArrayObject_fields *)self)->base);
}

static PyObject *get_class(PyObject *self, void *Py_UNUSED(closure))
{
    return PyObject_CallMethodObjArgs(self, claimed_class_name, NULL);
}

/* NumPy asks for a buffer first, and drops any error, even Ctrl-C. The recording raises it again.
 */
static void remember_error(PyObject *variable)
{
    PyObject *type, *error, *traceback;
    PyErr_Fetch(&type, &error, &traceback);
    PyErr_NormalizeException(&type, &error, &traceback);
    PyObject *recording = PyObject_GetAttrString(variable, "recording");
    if (recording) {
        (void)PyObject_SetAttrString(recording, "dropped_error", error);
        Py_DECREF(recording);
    }
    PyErr_Restore(type, error, traceback);
}

static int get_buffer(PyObject *self, Py_buffer *view, int flags)
{
    PyObject *variable = get_variable(self, NULL);
    PyObject *array = PyObject_CallMethodObjArgs(self, expose_name, NULL);
    if (!array) {
        remember_error(variable);
    }
    Py_DECREF(variable);
    int result = array ? PyObject_GetBuffer(array, view, flags) : -1;
    Py_XDECREF(array);
    return result;
}

static void dealloc(PyObject *self)
{
    Py_SET_TYPE(self, &PyArray_Type);
    ((destructor)PyType_GetSlot(&PyArray_Type, Py_tp_dealloc))(self);
}

static PyGetSetDef attributes[] = {
    {"_data", get_variable, NULL, NULL, NULL},
    {"__class__", get_class, NULL, NULL, NULL},
    {0},
};

static PyMemberDef members[] = {
    {"__weaklistoffset__", T_PYSSIZET, offsetof(PyArrayObject_fields, weakreflist), READONLY, NULL},
    {0},
};

static PyType_Slot slots[] = {
    {Py_tp_dealloc, dealloc},
    {Py_tp_getset, attributes},
    {Py_tp_members, members},
    {Py_bf_getbuffer, get_buffer},
    {0},
};

static PyMethodDef functions[] = {
    {"new_stand_in", new_stand_in, METH_VARARGS, NULL},
    {"become_view", become_view, METH_VARARGS, NULL},
    {0},
};

bool tn_register_stand_ins(PyObject *module)
{
    PyType_Spec spec = {"tenure._strips.StandIn", sizeof(PyArrayObject_fields), 0,
                        Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION, slots};
    stand_in_type = (PyTypeObject *)PyType_FromSpec(&spec);
    return stand_in_type && (claimed_class_name = PyUnicode_InternFromString("_claimed_class")) &&
           (expose_name = PyUnicode_InternFromString("_expose")) &&
           PyModule_AddType(module, stand_in_type) == 0 &&
           PyModule_AddFunctions(module, functions) == 0;
}
