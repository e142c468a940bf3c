/* ReusableContext: see _core.pyi. */
#ifndef TN_REUSABLE_TYPE_H
#define TN_REUSABLE_TYPE_H

#include <Python.h>

#include "common/base.h"

TN_MUST_CHECK bool tn_register_reusable_contexts(PyObject *module);

#endif
