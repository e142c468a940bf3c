/* NumPy's C API. module.c imports it, and CMakeLists.txt defines NO_IMPORT for the other files. */
#ifndef TN_NUMPY_API_H
#define TN_NUMPY_API_H

#include <Python.h>

#define NPY_NO_DEPRECATED_API NPY_2_0_API_VERSION
#define NPY_TARGET_VERSION NPY_2_0_API_VERSION
#define PY_ARRAY_UNIQUE_SYMBOL tn_array_api
#define PY_UFUNC_UNIQUE_SYMBOL tn_ufunc_api
#include <numpy/arrayobject.h>
#include <numpy/ufuncobject.h>

#endif
