/* Handle and HandleList: see _core.pyi. */
#ifndef TN_HANDLE_TYPE_H
#define TN_HANDLE_TYPE_H

#include <Python.h>

#include "common/base.h"

/* Returns a new list inside `outer`, which may be NULL. A handle that reaches an open barrier joins
 * no list. */
PyObject *tn_open_handle_list(PyObject *outer, bool barrier);

/* Sends new handles to the outer list from now on. Returns whether the list is empty. */
bool tn_close_handle_list(PyObject *list);

/* Unlinks every closed list outside `list`, which may be NULL. */
void tn_link_past_closed_lists(PyObject *list);

/* See new_handle in _core.pyi. */
PyObject *tn_new_handle(PyObject *module, PyObject *const *arguments, Py_ssize_t count);

/* Returns a new reference to a Handle's data, or NULL for any other object. Sets no exception. */
PyObject *tn_data_of(PyObject *object);

/* Records that a new handle, which no other thread has seen, is a view of `source`. Returns false
 * with an exception set. */
TN_MUST_CHECK bool tn_set_origin(PyObject *view, PyObject *source);

TN_MUST_CHECK bool tn_register_handles(PyObject *module);

#endif
