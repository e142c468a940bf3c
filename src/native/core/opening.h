/* Files that Python has open, out of the program's reach. `File` in src/tenure/_util/user_files.py
 * documents the methods. */
#ifndef TN_OPENING_H
#define TN_OPENING_H

#include <Python.h>

PyObject *tn_open_file(PyObject *module, PyObject *arguments);

#endif
