/* Python runs signal handlers on entry to a function. So if __exit__ were written in Python, a
 * Ctrl-C during the last operation in a `with` would skip it. */
#include "python/contexts/exit_type.h"

#include "python/types.h"

#define MAX_TRIES 16

static PyObject *leave_name;

bool tn_check_exit_arguments(Py_ssize_t count)
{
    return count == 3 ||
           PyErr_Format(PyExc_TypeError, "__exit__ takes 3 arguments, not %zd", count);
}

int tn_refuse(PyObject *self, const char *verb)
{
    Py_XDECREF(PyObject_CallMethod(self, "_refuse", "s", verb));
    return -1;
}

PyObject *tn_finish_exit(PyObject *self, PyObject *raised, PyObject *second, PyObject *third)
{
    PyObject *error = NULL, *type, *value, *traceback;
    PyErr_Fetch(&type, &value, &traceback);
    for (int tries = 0; !error && tries < MAX_TRIES; tries++) {
        error = PyObject_CallMethodObjArgs(self, leave_name, raised, second, third, NULL);
        if (!error && !type) {
            PyErr_Fetch(&type, &value, &traceback);
        } else if (!error) {
            PyErr_Clear();
        }
    }
    if (!type && error == Py_None) {
        return error;
    }
    if (type) {
        PyErr_Restore(type, value, traceback);
    } else {
        PyErr_SetObject((PyObject *)Py_TYPE(error), error);
    }
    Py_XDECREF(error);
    return NULL;
}

static PyObject *exit_context(PyObject *self, PyObject *const *arguments, Py_ssize_t count)
{
    return tn_check_exit_arguments(count) ? tn_finish_exit(self, arguments[1], NULL, NULL) : NULL;
}

static PyMethodDef methods[] = {
    {"__exit__", (PyCFunction)(void (*)(void))exit_context, METH_FASTCALL, NULL},
    {0},
};

static PyType_Slot type_slots[] = {{Py_tp_methods, methods}, {0}};

bool tn_register_exit(PyObject *module)
{
    return (leave_name = PyUnicode_InternFromString("_leave")) &&
           tn_add_type_with(module, "tenure._core.UninterruptibleExit", sizeof(PyObject),
                            type_slots, Py_TPFLAGS_BASETYPE);
}
