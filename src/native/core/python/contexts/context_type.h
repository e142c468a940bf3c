/* Context: see _core.pyi. */
#ifndef TN_CONTEXT_TYPE_H
#define TN_CONTEXT_TYPE_H

#include <Python.h>

#include "common/base.h"

TN_MUST_CHECK bool tn_register_contexts(PyObject *module);

#endif
