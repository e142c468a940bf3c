/* The GIL guards these types. A set of weak references could do the job of a HandleList, but adding
 * to it would cost as much as a whole operation on a small array. */
#include "python/handle_type.h"

#include "common/list.h"
#include "python/caller.h"
#include "python/types.h"

#include <structmember.h>

typedef struct Handle Handle;

typedef struct HandleList {
    PyObject_HEAD
    struct HandleList *outer;
    Handle *members; /* not references: each handle removes itself when it dies */
    bool closed, barrier;
} HandleList;

struct Handle {
    PyObject_HEAD
    PyObject *data, *made, *leases, *cancel_warning;
    HandleList *list;
    Handle *prev, *next;
};

static PyTypeObject *list_type, *handle_type;

static HandleList *first_open(HandleList *list)
{
    while (list && list->closed) {
        list = list->outer;
    }
    return list;
}

/* Moves a handle to the first open list from `list` outwards, or to no list. */
static void move(Handle *handle, HandleList *list)
{
    HandleList *old = handle->list, *open = first_open(list);
    if (old) {
        LIST_REMOVE(&old->members, handle);
    }
    handle->list = open && !open->barrier ? (HandleList *)Py_NewRef((PyObject *)open) : NULL;
    if (handle->list) {
        LIST_PUSH(&open->members, handle);
    }
    Py_XDECREF((PyObject *)old);
}

/* An "O&" converter. */
static int as_handle_list(PyObject *object, void *list)
{
    if (object != Py_None && !Py_IS_TYPE(object, list_type)) {
        PyErr_SetString(PyExc_TypeError, "expected a HandleList or None");
        return 0;
    }
    *(HandleList **)list = object == Py_None ? NULL : (HandleList *)object;
    return 1;
}

static PyObject *open_handle_list(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    HandleList *outer;
    int barrier;
    HandleList *self = PyArg_ParseTuple(arguments, "O&p", as_handle_list, &outer, &barrier)
                           ? (HandleList *)PyType_GenericAlloc(list_type, 0)
                           : NULL;
    if (self) {
        self->barrier = barrier;
        self->outer = (HandleList *)Py_XNewRef((PyObject *)outer);
    }
    return (PyObject *)self;
}

static PyObject *list_link_past_closed(PyObject *self, PyObject *Py_UNUSED(unused))
{
    for (HandleList *each = (HandleList *)self; each; each = each->outer) {
        PyObject *old = (PyObject *)each->outer;
        each->outer = (HandleList *)Py_XNewRef((PyObject *)first_open(each->outer));
        Py_XDECREF(old);
    }
    Py_RETURN_NONE;
}

/* This loops because deeply nested lists would overflow the stack if each one freed the next. */
static void list_dealloc(PyObject *self)
{
    HandleList *outer = ((HandleList *)self)->outer;
    tn_free_object(self);
    while (outer) {
        HandleList *next = NULL;
        if (Py_REFCNT((PyObject *)outer) == 1) {
            next = outer->outer;
            outer->outer = NULL;
        }
        Py_DECREF((PyObject *)outer);
        outer = next;
    }
}

static PyObject *list_close(PyObject *self, PyObject *Py_UNUSED(unused))
{
    ((HandleList *)self)->closed = true;
    Py_RETURN_NONE;
}

/* Appending runs no Python, so the members cannot change during the loop. */
static PyObject *list_members(PyObject *self, PyObject *Py_UNUSED(unused))
{
    PyObject *members = PyList_New(0);
    for (Handle *each = ((HandleList *)self)->members; members && each; each = each->next) {
        bool dying = Py_REFCNT((PyObject *)each) == 0;
        if (!dying && PyList_Append(members, (PyObject *)each) != 0) {
            Py_CLEAR(members);
            break;
        }
    }
    if (members && PyList_Reverse(members) != 0) {
        Py_CLEAR(members);
    }
    return members;
}

PyObject *tn_new_handle(PyObject *Py_UNUSED(module), PyObject *const *arguments, Py_ssize_t count)
{
    HandleList *list;
    PyTypeObject *type = count == 3 && PyType_Check(arguments[0]) ? (void *)arguments[0] : NULL;
    if (!type || !PyType_IsSubtype(type, handle_type)) {
        return PyErr_Format(PyExc_TypeError,
                            "expected a Handle subclass, its data and a HandleList");
    }
    PyObject *made = as_handle_list(arguments[2], &list) ? tn_calling_line(NULL, NULL) : NULL;
    Handle *self = made ? (Handle *)PyType_GenericAlloc(type, 0) : NULL;
    if (!self) {
        Py_XDECREF(made);
        return NULL;
    }
    self->data = Py_NewRef(arguments[1]);
    self->made = made;
    move(self, list);
    return (PyObject *)self;
}

PyObject *tn_data_of(PyObject *object)
{
    return PyObject_TypeCheck(object, handle_type) ? ((Handle *)object)->data : NULL;
}

static PyObject *handle_move_out(PyObject *self, PyObject *Py_UNUSED(unused))
{
    Handle *handle = (Handle *)self;
    move(handle, handle->list ? handle->list->outer : NULL);
    Py_RETURN_NONE;
}

static PyObject *handle_leave(PyObject *self, PyObject *Py_UNUSED(unused))
{
    move((Handle *)self, NULL);
    Py_RETURN_NONE;
}

/* The garbage collector does not traverse these fields, since none of them leads back to the
 * handle. */
static void handle_dealloc(PyObject *self)
{
    Handle *handle = (Handle *)self;
    PyTypeObject *type = Py_TYPE(self);
    move(handle, NULL);
    Py_XDECREF(handle->data);
    Py_XDECREF(handle->made);
    Py_XDECREF(handle->leases);
    Py_XDECREF(handle->cancel_warning);
    ((freefunc)PyType_GetSlot(type, Py_tp_free))(self);
    Py_DECREF((PyObject *)type);
}

static PyMethodDef list_methods[] = {
    {"close", list_close, METH_NOARGS, NULL},
    {"link_past_closed", list_link_past_closed, METH_NOARGS, NULL},
    {"members", list_members, METH_NOARGS, NULL},
    {0},
};

static PyMethodDef handle_methods[] = {
    {"_move_out", handle_move_out, METH_NOARGS, NULL},
    {"_leave", handle_leave, METH_NOARGS, NULL},
    {0},
};

static PyMemberDef handle_fields[] = {
    {"_data", T_OBJECT_EX, offsetof(Handle, data), 0, NULL},
    {"_made", T_OBJECT_EX, offsetof(Handle, made), READONLY, NULL},
    {"_leases", T_OBJECT, offsetof(Handle, leases), 0, NULL},
    {"_cancel_warning", T_OBJECT, offsetof(Handle, cancel_warning), 0, NULL},
    {"_handle_list", T_OBJECT, offsetof(Handle, list), READONLY, NULL},
    {0},
};

static PyType_Slot list_slots[] = {
    {Py_tp_dealloc, list_dealloc},
    {Py_tp_methods, list_methods},
    {0},
};

static PyType_Slot handle_slots[] = {
    {Py_tp_dealloc, handle_dealloc},
    {Py_tp_methods, handle_methods},
    {Py_tp_members, handle_fields},
    {0},
};

static PyMethodDef functions[] = {
    {"open_handle_list", open_handle_list, METH_VARARGS, NULL},
    {"new_handle", (PyCFunction)(void (*)(void))tn_new_handle, METH_FASTCALL, NULL},
    {0},
};

bool tn_register_handles(PyObject *module)
{
    return (list_type =
                tn_add_type(module, "tenure._core.HandleList", sizeof(HandleList), list_slots)) &&
           (handle_type = tn_add_type_with(module, "tenure._core.Handle", sizeof(Handle),
                                           handle_slots, Py_TPFLAGS_BASETYPE)) &&
           PyModule_AddFunctions(module, functions) == 0;
}
