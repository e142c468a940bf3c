/* The Python types of tenure._core, as its files share them. */
#ifndef TN_TYPES_H
#define TN_TYPES_H

#include <Python.h>

#include "pool.h"

typedef struct {
    PyObject_HEAD
    tn_account *account;
} tn_account_object;

typedef struct {
    PyObject_HEAD
    const tn_place *place;
    uintptr_t address;
    long home;
} tn_buffer;

extern PyTypeObject *tn_account_type;

/* As Account.allocate. */
tn_buffer *tn_new_buffer(tn_account *account, size_t size, tn_pool *pool, unsigned asker);

/* The place of all file-backed memory. */
extern tn_place *tn_file_place;

static inline tn_account *tn_account_of(PyObject *object)
{
    return ((tn_account_object *)object)->account;
}

/* Takes over the caller's reference to `account`, which is NULL if it could not be made. */
PyObject *tn_wrap_account(tn_account *account);

/* An "O&" converter to a tn_pool *, which is NULL for None. */
int tn_as_pool(PyObject *object, void *pool);

PyObject *tn_open_pool(PyObject *module, PyObject *arguments, PyObject *keywords);
PyObject *tn_open_handle_list(PyObject *module, PyObject *arguments);
PyObject *tn_start_tracer(PyObject *module, PyObject *unused);
PyObject *tn_set_method_hooks(PyObject *module, PyObject *arguments);
PyObject *tn_set_always_wrap(PyObject *module, PyObject *value);
PyObject *tn_make_cupy_hook(PyObject *module, PyObject *arguments);
PyObject *tn_make_method(PyObject *module, PyObject *arguments);
PyObject *tn_new_handle(PyObject *module, PyObject *const *arguments, Py_ssize_t count);

/* What a Handle holds, as a borrowed reference. NULL for any other object. */
PyObject *tn_data_of(PyObject *object);

/* False with an exception set. */
TN_MUST_CHECK bool tn_add_account_types(PyObject *module);
TN_MUST_CHECK bool tn_add_exiting_type(PyObject *module);
TN_MUST_CHECK bool tn_add_method_type(PyObject *module);
TN_MUST_CHECK bool tn_add_handle_types(PyObject *module);
TN_MUST_CHECK bool tn_add_pool_type(PyObject *module);
TN_MUST_CHECK bool tn_add_tracer_type(PyObject *module);

/* Returns a reference that is never dropped: arrays can outlive the module at shutdown. */
PyTypeObject *tn_add_type(PyObject *module, const char *name, int size, PyType_Slot *slots);
PyTypeObject *tn_add_type_with(PyObject *module, const char *name, int size, PyType_Slot *slots,
                               unsigned flags);
void tn_free_object(PyObject *self);

#endif
