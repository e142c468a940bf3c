/* CuPy's allocator: see make_cupy_hook in _core.pyi. */
#ifndef TN_CUPY_HOOK_H
#define TN_CUPY_HOOK_H

#include <Python.h>

#include "common/base.h"

TN_MUST_CHECK bool tn_register_cupy_hook(PyObject *module);

#endif
