/* A set of weak references could do the job of a HandleList, but adding to it would cost as much as
 * a whole operation on a small array.
 *
 * A handle only ever moves outwards. So without the GIL, one lock guards an outermost list, all the
 * lists inside it, and the links of their handles. Threads with scopes of their own share none. */
#include "python/handle_type.h"

#include "common/list.h"
#include "python/caller.h"
#include "python/os/gil.h"
#include "python/types.h"

#include <stdlib.h>
#include <structmember.h>

#define LOCK_BITS 8

typedef struct Handle Handle;

typedef struct HandleList {
    PyObject_HEAD
    tn_spin_lock *lock;
    struct HandleList *outer;
    Handle *members; /* not references: each handle removes itself when it dies */
    bool closed, barrier;
} HandleList;

struct Handle {
    PyObject_HEAD
    PyObject *data, *made, *cancel_warning;
    PyObject *origin;         /* set only while the handle is new */
    PyObject *_Atomic leases; /* set once */
    tn_spin_lock *lock;       /* NULL if it was created outside every list */
    HandleList *list;
    Handle *prev, *next;
};

static PyTypeObject *list_type, *handle_type;

static PyMemberDef handle_fields[] = {
    {"_data", T_OBJECT_EX, offsetof(Handle, data), 0, NULL},
    {"_made", T_OBJECT_EX, offsetof(Handle, made), READONLY, NULL},
    {"_cancel_warning", T_OBJECT, offsetof(Handle, cancel_warning), 0, NULL},
    {"_origin", T_OBJECT, offsetof(Handle, origin), 0, NULL},
    {0},
};

/* The locks are static, because a handle can outlive its lists. */
static tn_spin_lock *lock_for(const HandleList *outermost)
{
    static struct {
        _Alignas(TN_CACHE_LINE) tn_spin_lock lock;
    } locks[1 << LOCK_BITS];
    return &locks[(uintptr_t)outermost * UINT64_C(0x9E3779B97F4A7C15) >> (64 - LOCK_BITS)].lock;
}

/* Caller holds the lock. */
static HandleList *first_open(HandleList *list)
{
    while (list && list->closed) {
        list = list->outer;
    }
    return list;
}

/* Moves a handle to the first open list from `list` outwards, or to no list. With `outwards`, it
 * starts from the list around its own instead. */
static void move(Handle *handle, HandleList *list, bool outwards)
{
    if (!handle->lock) {
        return;
    }
    tn_lock_unless_gil(handle->lock);
    HandleList *old = handle->list, *open = first_open(outwards && old ? old->outer : list);
    if (old) {
        LIST_REMOVE(&old->members, handle);
    }
    handle->list = open && !open->barrier ? (HandleList *)Py_NewRef((PyObject *)open) : NULL;
    if (handle->list) {
        LIST_PUSH(&open->members, handle);
    }
    tn_unlock_unless_gil(handle->lock);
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

TN_CONSTRUCTOR PyObject *tn_open_handle_list(PyObject *outer_list, bool barrier)
{
    HandleList *outer = (HandleList *)outer_list;
    HandleList *self = (HandleList *)PyType_GenericAlloc(list_type, 0);
    if (self) {
        tn_take_over(self);
        self->lock = outer ? outer->lock : lock_for(self);
        self->barrier = barrier;
        self->outer = (HandleList *)Py_XNewRef((PyObject *)outer);
    }
    return (PyObject *)self;
}

void tn_link_past_closed_lists(PyObject *list)
{
    for (HandleList *each = (HandleList *)Py_XNewRef(list), *next; each; each = next) {
        tn_lock_unless_gil(each->lock);
        PyObject *old = (PyObject *)each->outer;
        each->outer = (HandleList *)Py_XNewRef((PyObject *)first_open(each->outer));
        next = (HandleList *)Py_XNewRef((PyObject *)each->outer);
        tn_unlock_unless_gil(each->lock);
        Py_XDECREF(old);
        Py_DECREF((PyObject *)each);
    }
}

/* Deeply nested lists would overflow the stack if each one freed the next. So a list that dies
 * inside the loop leaves its outer list to that loop. */
static void list_dealloc(PyObject *object)
{
    static _Thread_local HandleList *dropping, *next;
    HandleList *self = (HandleList *)object;
    bool nested = dropping == self;
    tn_lock_unless_gil(self->lock);
    next = self->outer;
    tn_unlock_unless_gil(self->lock);
    tn_free_object(object);
    while (!nested && (dropping = next)) {
        next = NULL;
        Py_DECREF((PyObject *)dropping);
    }
}

bool tn_close_handle_list(PyObject *list)
{
    HandleList *self = (HandleList *)list;
    tn_lock_unless_gil(self->lock);
    self->closed = true;
    bool empty = !self->members;
    tn_unlock_unless_gil(self->lock);
    return empty;
}

/* Collects the members in plain memory first, since no Python may run under the lock. */
static PyObject *list_members(PyObject *object, PyObject *Py_UNUSED(unused))
{
    HandleList *self = (HandleList *)object;
    PyObject **found = NULL;
    size_t capacity = 0, count;
    for (;;) {
        count = 0;
        tn_lock_unless_gil(self->lock);
        for (Handle *each = self->members; each; each = each->next) {
            count++;
        }
        if (count <= capacity) {
            break;
        }
        tn_unlock_unless_gil(self->lock);
        free(found);
        capacity = count + count / 8; /* other threads may add some meanwhile */
        if (!(found = malloc(capacity * sizeof *found))) {
            return PyErr_NoMemory();
        }
    }
    count = 0;
    for (Handle *each = self->members; each; each = each->next) {
        if (tn_try_incref((PyObject *)each)) {
            found[count++] = (PyObject *)each;
        }
    }
    tn_unlock_unless_gil(self->lock);

    PyObject *members = PyList_New((Py_ssize_t)count);
    for (size_t each = 0; each < count; each++) {
        if (members) {
            PyList_SetItem(members, (Py_ssize_t)each, found[count - 1 - each]);
        } else {
            Py_DECREF(found[each]);
        }
    }
    free(found);
    return members;
}

TN_CONSTRUCTOR PyObject *tn_new_handle(PyObject *Py_UNUSED(module), PyObject *const *arguments,
                                       Py_ssize_t count)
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
    tn_take_over(self);
    self->data = Py_NewRef(arguments[1]);
    self->made = made;
    self->lock = list ? list->lock : NULL;
    tn_allow_try_incref((PyObject *)self);
    move(self, list, false);
    return (PyObject *)self;
}

/* Without the GIL, only Python's own getter is safe against another thread that revokes the handle.
 */
PyObject *tn_data_of(PyObject *object)
{
    if (!PyObject_TypeCheck(object, handle_type)) {
        return NULL;
    }
    if (TN_HAS_GIL) {
        return Py_XNewRef(((Handle *)object)->data);
    }
    PyObject *data = PyMember_GetOne((const char *)object, &handle_fields[0]);
    if (!data) {
        PyErr_Clear();
    }
    return data;
}

bool tn_set_origin(PyObject *view, PyObject *source)
{
    PyObject *inherited = ((Handle *)source)->origin;
    PyObject *origin = inherited ? Py_NewRef(inherited) : PyWeakref_NewRef(source, NULL);
    PyObject *old = ((Handle *)view)->origin;
    ((Handle *)view)->origin = origin;
    Py_XDECREF(old);
    return origin != NULL;
}

static PyObject *handle_move_out(PyObject *self, PyObject *Py_UNUSED(unused))
{
    move((Handle *)self, NULL, true);
    Py_RETURN_NONE;
}

static PyObject *handle_leave(PyObject *self, PyObject *Py_UNUSED(unused))
{
    move((Handle *)self, NULL, false);
    Py_RETURN_NONE;
}

static PyObject *handle_is_scoped(PyObject *object, void *Py_UNUSED(closure))
{
    Handle *self = (Handle *)object;
    bool scoped = false;
    if (self->lock) {
        tn_lock_unless_gil(self->lock);
        scoped = self->list != NULL;
        tn_unlock_unless_gil(self->lock);
    }
    return PyBool_FromLong(scoped);
}

static PyObject *handle_leases(PyObject *self, void *Py_UNUSED(closure))
{
    PyObject *leases = ((Handle *)self)->leases;
    return Py_NewRef(leases ? leases : Py_None);
}

static PyObject *handle_set_leases_once(PyObject *self, PyObject *leases)
{
    if (atomic_compare_exchange_strong(&((Handle *)self)->leases, &(PyObject *){NULL}, leases)) {
        Py_INCREF(leases);
    }
    return handle_leases(self, NULL);
}

/* The garbage collector does not traverse these fields, since none of them leads back to the
 * handle. */
static void handle_dealloc(PyObject *self)
{
    Handle *handle = (Handle *)self;
    PyTypeObject *type = Py_TYPE(self);
    move(handle, NULL, false);
    Py_XDECREF(handle->data);
    Py_XDECREF(handle->made);
    Py_XDECREF((PyObject *)handle->leases);
    Py_XDECREF(handle->cancel_warning);
    Py_XDECREF(handle->origin);
    tn_hand_over(self); /* to the next object at this address */
    ((freefunc)PyType_GetSlot(type, Py_tp_free))(self);
    Py_DECREF((PyObject *)type);
}

static PyMethodDef list_methods[] = {
    {"members", list_members, METH_NOARGS, NULL},
    {0},
};

static PyMethodDef handle_methods[] = {
    {"_move_out", handle_move_out, METH_NOARGS, NULL},
    {"_leave", handle_leave, METH_NOARGS, NULL},
    {"_set_leases_once", handle_set_leases_once, METH_O, NULL},
    {0},
};

static PyGetSetDef handle_properties[] = {
    {.name = "_is_scoped", .get = handle_is_scoped},
    {.name = "_leases", .get = handle_leases},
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
    {Py_tp_getset, handle_properties},
    {0},
};

static PyMethodDef functions[] = {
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
