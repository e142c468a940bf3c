/* Opening a file for Python. src/tenure/_core.pyi documents the function. */
#ifndef TN_OPENING_H
#define TN_OPENING_H

#include <Python.h>

PyObject *tn_open_file(PyObject *module, PyObject *arguments);

#endif
