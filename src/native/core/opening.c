#include "opening.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

/* Returns -1 with an exception set. */
static int open_descriptor(const char *path, int flags)
{
    for (;;) {
        PyThreadState *thread = PyEval_SaveThread();
        int descriptor = open(path, flags | O_CLOEXEC, 0666);
        PyEval_RestoreThread(thread); /* which keeps errno */
        if (descriptor >= 0) {
            return descriptor;
        }
        if (errno != EINTR) {
            PyErr_SetFromErrno(PyExc_OSError);
            return -1;
        }
        if (PyErr_CheckSignals() != 0) {
            return -1;
        }
    }
}

PyObject *tn_open_file(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    PyObject *path;
    int flags;
    if (!PyArg_ParseTuple(arguments, "O&i", PyUnicode_FSConverter, &path, &flags)) {
        return NULL;
    }
    PyObject *io = PyImport_ImportModule("io"), *file = NULL;
    int descriptor = io ? open_descriptor(PyBytes_AsString(path), flags) : -1;
    if (descriptor >= 0) {
        const char *mode = (flags & O_ACCMODE) == O_RDONLY ? "r" : "r+";
        file = PyObject_CallMethod(io, "FileIO", "is", descriptor, mode);
        if (!file) {
            (void)close(descriptor);
        }
    }
    Py_XDECREF(io);
    Py_DECREF(path);
    return file;
}
