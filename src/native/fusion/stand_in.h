/* The type that a fused function sees in place of ndarray. */
#ifndef TN_STAND_IN_H
#define TN_STAND_IN_H

#include "numpy_api.h"

#include "common/base.h"

TN_MUST_CHECK bool tn_register_stand_ins(PyObject *module);

#endif
