/* Account and Buffer: see _core.pyi. */
#ifndef TN_ACCOUNT_TYPE_H
#define TN_ACCOUNT_TYPE_H

#include <Python.h>

#include "allocator/pool.h"

typedef struct {
    PyObject_HEAD
    tn_account *account;
} tn_account_object;

typedef struct {
    PyObject_HEAD
    const tn_place *place;
    uintptr_t address;
    long pool_stream;
} tn_buffer;

extern PyTypeObject *tn_account_type;

/* See Account.allocate in _core.pyi. */
tn_buffer *tn_new_buffer(tn_account *account, size_t size, tn_pool *pool, unsigned stream);

static inline tn_account *tn_account_of(PyObject *object)
{
    return ((tn_account_object *)object)->account;
}

/* Takes over the caller's reference to `account`. If `account` is NULL, raises MemoryError. */
PyObject *tn_wrap_account(tn_account *account);

/* Returns a new Account whose requests go to a workspace. */
PyObject *tn_open_cycle_account(tn_account *parent, tn_pool *workspace);

/* See Account.close in _core.pyi. */
void tn_close_account(tn_account *account);

TN_MUST_CHECK bool tn_register_accounts(PyObject *module);

#endif
