#include "python/types.h"

#include "python/os/gil.h"

void tn_free_object(PyObject *self)
{
    PyTypeObject *type = Py_TYPE(self);
    tn_hand_over(self); /* to the next object at this address */
    ((freefunc)PyType_GetSlot(type, Py_tp_free))(self);
    Py_DECREF((PyObject *)type);
}

PyTypeObject *tn_add_type(PyObject *module, const char *name, int size, PyType_Slot *slots)
{
    return tn_add_type_with(module, name, size, slots, Py_TPFLAGS_DISALLOW_INSTANTIATION);
}

PyTypeObject *tn_add_type_with(PyObject *module, const char *name, int size, PyType_Slot *slots,
                               unsigned flags)
{
    PyType_Spec spec = {name, size, 0, Py_TPFLAGS_DEFAULT | Py_TPFLAGS_IMMUTABLETYPE | flags,
                        slots};
    PyTypeObject *type = (PyTypeObject *)PyType_FromSpec(&spec);
    if (type) {
        tn_make_immortal((PyObject *)type); /* each instance holds a reference to it */
    }
    return type && PyModule_AddType(module, type) == 0 ? type : NULL;
}
