/* A rectangle of a file, as rows at even steps. src/tenure/_core.pyi documents the function. */
#ifndef TN_ROWS_H
#define TN_ROWS_H

#include <Python.h>

PyObject *tn_move_rows(PyObject *module, PyObject *arguments);

#endif
