/* Tracer: see _core.pyi. */
#ifndef TN_TRACER_TYPE_H
#define TN_TRACER_TYPE_H

#include <Python.h>

#include "common/base.h"

TN_MUST_CHECK bool tn_register_tracers(PyObject *module);

#endif
