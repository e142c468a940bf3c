/* Handle and HandleList: see _core.pyi. The GIL guards them. Weak references in a set would do the
 * same job, at the cost of a whole operation on a small array. */
#include "python/handle_type.h"

#include "common/list.h"
#include "python/caller.h"
#include "python/types.h"

#include <structmember.h>

typedef struct Handle Handle;

typedef struct HandleList {
    PyObject_HEAD
    struct HandleList *outer;
    Handle *members; /* not counted as references: each leaves when it dies */
    bool closed, barrier;
} HandleList;

struct Handle {
    PyObject_HEAD
    PyObject *data, *made, *leases, *excuse;
    HandleList *roll;
    Handle *prev, *next;
};

static PyTypeObject *roll_type, *handle_type;

static HandleList *first_open(HandleList *roll)
{
    while (roll && roll->closed) {
        roll = roll->outer;
    }
    return roll;
}

/* Puts a handle on the first open roll from `roll` outwards, or on none. */
static void move(Handle *handle, HandleList *roll)
{
    HandleList *old = handle->roll, *open = first_open(roll);
    if (old) {
        LIST_REMOVE(&old->members, handle);
    }
    handle->roll = open && !open->barrier ? (HandleList *)Py_NewRef((PyObject *)open) : NULL;
    if (handle->roll) {
        LIST_PUSH(&open->members, handle);
    }
    Py_XDECREF((PyObject *)old);
}

/* An "O&" converter. */
static int as_handle_list(PyObject *object, void *roll)
{
    if (object != Py_None && !Py_IS_TYPE(object, roll_type)) {
        PyErr_SetString(PyExc_TypeError, "expected a HandleList or None");
        return 0;
    }
    *(HandleList **)roll = object == Py_None ? NULL : (HandleList *)object;
    return 1;
}

static PyObject *open_handle_list(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    HandleList *outer;
    int barrier;
    HandleList *self = PyArg_ParseTuple(arguments, "O&p", as_handle_list, &outer, &barrier)
                           ? (HandleList *)PyType_GenericAlloc(roll_type, 0)
                           : NULL;
    if (self) {
        self->barrier = barrier;
        self->outer = (HandleList *)Py_XNewRef((PyObject *)outer);
    }
    return (PyObject *)self;
}

static PyObject *roll_link_past_closed(PyObject *self, PyObject *Py_UNUSED(unused))
{
    for (HandleList *each = (HandleList *)self; each; each = each->outer) {
        PyObject *old = (PyObject *)each->outer;
        each->outer = (HandleList *)Py_XNewRef((PyObject *)first_open(each->outer));
        Py_XDECREF(old);
    }
    Py_RETURN_NONE;
}

/* A loop, since a deep nest would overflow the stack if each roll freed the next. */
static void roll_dealloc(PyObject *self)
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

static PyObject *roll_close(PyObject *self, PyObject *Py_UNUSED(unused))
{
    ((HandleList *)self)->closed = true;
    Py_RETURN_NONE;
}

/* Appending runs no Python, so the roll cannot change meanwhile. */
static PyObject *roll_members(PyObject *self, PyObject *Py_UNUSED(unused))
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
    HandleList *roll;
    PyTypeObject *type = count == 3 && PyType_Check(arguments[0]) ? (void *)arguments[0] : NULL;
    if (!type || !PyType_IsSubtype(type, handle_type)) {
        return PyErr_Format(PyExc_TypeError, "expected a kind of Handle, its data and a roll");
    }
    PyObject *made = as_handle_list(arguments[2], &roll) ? tn_calling_line(NULL, NULL) : NULL;
    Handle *self = made ? (Handle *)PyType_GenericAlloc(type, 0) : NULL;
    if (!self) {
        Py_XDECREF(made);
        return NULL;
    }
    self->data = Py_NewRef(arguments[1]);
    self->made = made;
    move(self, roll);
    return (PyObject *)self;
}

PyObject *tn_data_of(PyObject *object)
{
    return PyObject_TypeCheck(object, handle_type) ? ((Handle *)object)->data : NULL;
}

static PyObject *handle_move_out(PyObject *self, PyObject *Py_UNUSED(unused))
{
    Handle *handle = (Handle *)self;
    move(handle, handle->roll ? handle->roll->outer : NULL);
    Py_RETURN_NONE;
}

static PyObject *handle_leave(PyObject *self, PyObject *Py_UNUSED(unused))
{
    move((Handle *)self, NULL);
    Py_RETURN_NONE;
}

/* The collector is not shown its members, none of which leads back to it. */
static void handle_dealloc(PyObject *self)
{
    Handle *handle = (Handle *)self;
    PyTypeObject *type = Py_TYPE(self);
    move(handle, NULL);
    Py_XDECREF(handle->data);
    Py_XDECREF(handle->made);
    Py_XDECREF(handle->leases);
    Py_XDECREF(handle->excuse);
    ((freefunc)PyType_GetSlot(type, Py_tp_free))(self);
    Py_DECREF((PyObject *)type);
}

static PyMethodDef roll_methods[] = {
    {"close", roll_close, METH_NOARGS, NULL},
    {"link_past_closed", roll_link_past_closed, METH_NOARGS, NULL},
    {"members", roll_members, METH_NOARGS, NULL},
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
    {"_cancel_warning", T_OBJECT, offsetof(Handle, excuse), 0, NULL},
    {"_handle_list", T_OBJECT, offsetof(Handle, roll), READONLY, NULL},
    {0},
};

static PyType_Slot roll_slots[] = {
    {Py_tp_dealloc, roll_dealloc},
    {Py_tp_methods, roll_methods},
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
    return (roll_type =
                tn_add_type(module, "tenure._core.HandleList", sizeof(HandleList), roll_slots)) &&
           (handle_type = tn_add_type_with(module, "tenure._core.Handle", sizeof(Handle),
                                           handle_slots, Py_TPFLAGS_BASETYPE)) &&
           PyModule_AddFunctions(module, functions) == 0;
}
