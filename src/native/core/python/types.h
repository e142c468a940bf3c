/* What the Python types of tenure._core have in common. */
#ifndef TN_TYPES_H
#define TN_TYPES_H

#include <Python.h>

#include "os/sanitizer.h"

/* Returns a reference that is never dropped: arrays can outlive the module at shutdown. */
PyTypeObject *tn_add_type(PyObject *module, const char *name, int size, PyType_Slot *slots);
PyTypeObject *tn_add_type_with(PyObject *module, const char *name, int size, PyType_Slot *slots,
                               unsigned flags);

/* The last step of a tp_dealloc. */
void tn_free_object(PyObject *self);

#endif
