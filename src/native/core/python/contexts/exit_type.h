/* UninterruptibleExit (see _core.pyi), and the parts of it that the other contexts use. */
#ifndef TN_EXIT_TYPE_H
#define TN_EXIT_TYPE_H

#include <Python.h>

#include "common/base.h"

/* Returns false with an exception set. */
TN_MUST_CHECK bool tn_check_exit_arguments(Py_ssize_t count);

/* Calls `self._refuse(verb)`, which raises an exception. Returns -1. */
int tn_refuse(PyObject *self, const char *verb);

/* Calls `self._leave` until it returns, and gives the result of __exit__. The arguments end at the
 * first NULL. An exception that is already set stays. */
PyObject *tn_finish_exit(PyObject *self, PyObject *raised, PyObject *second, PyObject *third);

TN_MUST_CHECK bool tn_register_exit(PyObject *module);

#endif
