/* UninterruptibleExit: see _core.pyi. */
#ifndef TN_EXIT_TYPE_H
#define TN_EXIT_TYPE_H

#include <Python.h>

#include "common/base.h"

TN_MUST_CHECK bool tn_register_exit(PyObject *module);

#endif
