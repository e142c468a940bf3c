/* Method: see _core.pyi. */
#ifndef TN_METHOD_TYPE_H
#define TN_METHOD_TYPE_H

#include <Python.h>

#include "common/base.h"

TN_MUST_CHECK bool tn_register_methods(PyObject *module);

#endif
