/* UninterruptibleExit: see _core.pyi. Python runs a signal's handler on entry to a function, so
 * Ctrl-C during a block's last operator would skip an __exit__ that was written in Python. */
#include "python/exit_type.h"

#include "python/types.h"

#define MAX_TRIES 16

static PyObject *leave_name;

static PyObject *exit_block(PyObject *self, PyObject *const *arguments, Py_ssize_t count)
{
    if (count != 3) {
        return PyErr_Format(PyExc_TypeError, "__exit__ takes 3 arguments, not %zd", count);
    }
    PyObject *complaint = NULL, *type = NULL, *value, *traceback;
    for (int tries = 0; !complaint && tries < MAX_TRIES; tries++) {
        complaint = PyObject_CallMethodObjArgs(self, leave_name, arguments[1], NULL);
        if (!complaint && !type) {
            PyErr_Fetch(&type, &value, &traceback);
        } else if (!complaint) {
            PyErr_Clear();
        }
    }
    if (!type && complaint == Py_None) {
        return complaint;
    }
    if (type) {
        PyErr_Restore(type, value, traceback);
    } else {
        PyErr_SetObject((PyObject *)Py_TYPE(complaint), complaint);
    }
    Py_XDECREF(complaint);
    return NULL;
}

static PyMethodDef methods[] = {
    {"__exit__", (PyCFunction)(void (*)(void))exit_block, METH_FASTCALL, NULL},
    {0},
};

static PyType_Slot type_slots[] = {{Py_tp_methods, methods}, {0}};

bool tn_register_exit(PyObject *module)
{
    return (leave_name = PyUnicode_InternFromString("_leave")) &&
           tn_add_type_with(module, "tenure._core.UninterruptibleExit", sizeof(PyObject),
                            type_slots, Py_TPFLAGS_BASETYPE);
}
