/* Pool: see _core.pyi. */
#ifndef TN_POOL_TYPE_H
#define TN_POOL_TYPE_H

#include <Python.h>

#include "allocator/pool.h"

/* An "O&" converter to a tn_pool *, which is NULL for None. */
int tn_as_pool(PyObject *object, void *pool);

/* As open_pool in _core.pyi. `overflow` is -1 for a pool that is no workspace. */
PyObject *tn_new_pool(tn_place *place, int overflow, const char *folder, const char *path);

TN_MUST_CHECK bool tn_register_pools(PyObject *module);

#endif
