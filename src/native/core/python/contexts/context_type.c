#include "python/contexts/context_type.h"

#include "python/contexts/exit_type.h"
#include "python/contexts/stack.h"
#include "python/types.h"

#include <structmember.h>

static PyObject *leave(PyObject *object, PyObject *error)
{
    tn_context *self = (tn_context *)object;
    bool in_order, done = tn_leave_context(self, &in_order);
    return done && self->revokes && error == Py_None
               ? Py_NewRef(Py_None)
               : tn_finish_exit(object, error, in_order ? Py_True : Py_False, NULL);
}

static int set_entry(PyObject *object, PyObject *entry, void *Py_UNUSED(closure))
{
    tn_context *self = (tn_context *)object;
    int revokes, suspends;
    PyObject *place, *account;
    if (!PyArg_Parse(entry, "(ppOO)", &revokes, &suspends, &place, &account)) {
        return -1;
    }
    if (atomic_exchange(&self->entered, true)) {
        return tn_refuse(object, "entered");
    }
    if (!tn_enter_context(self, revokes, suspends, place, account)) {
        Py_XDECREF(leave(object, Py_None));
        return -1;
    }
    return 0;
}

static PyObject *context_exit(PyObject *self, PyObject *const *arguments, Py_ssize_t count)
{
    return tn_check_exit_arguments(count) ? leave(self, arguments[1]) : NULL;
}

static PyObject *context_activate(PyObject *self, PyObject *Py_UNUSED(unused))
{
    return tn_activate_context((tn_context *)self) ? Py_NewRef(Py_None) : NULL;
}

static PyObject *get_entered(PyObject *self, void *Py_UNUSED(closure))
{
    return PyBool_FromLong(((tn_context *)self)->entered);
}

static PyObject *get_open(PyObject *self, void *Py_UNUSED(closure))
{
    return PyBool_FromLong(((tn_context *)self)->open);
}

static PyObject *get_outer_ledger(PyObject *object, void *Py_UNUSED(closure))
{
    tn_context *self = (tn_context *)object, *outer = tn_follow(self, &self->outer_ledger);
    return outer ? (PyObject *)outer : Py_NewRef(Py_None);
}

/* The links lead only outwards, so a cycle must pass through a dictionary, and there need be no
 * tp_clear. */
TN_WORLD_STOPPED static int context_traverse(PyObject *object, visitproc visit, void *arg)
{
    tn_context *self = (tn_context *)object;
    Py_VISIT(Py_TYPE(object));
    Py_VISIT(self->parent);
    Py_VISIT(self->outer_ledger);
    Py_VISIT(self->place);
    return 0;
}

/* Each context is an instance of a class written in Python. That class's own tp_dealloc keeps a
 * long chain of parents from overflowing the stack. */
static void context_dealloc(PyObject *object)
{
    tn_context *self = (tn_context *)object;
    PyObject_GC_UnTrack(object);
    tn_take_over(object);
    tn_unlink_context(self);
    Py_XDECREF(self->place);
    Py_XDECREF(self->account);
    Py_XDECREF(self->handle_list);
    Py_XDECREF(self->handler);
    Py_XDECREF(self->original_handler);
    tn_free_object(object);
}

static PyMemberDef fields[] = {
    {"_account", T_OBJECT, offsetof(tn_context, account), READONLY, NULL},
    {"_handle_list", T_OBJECT, offsetof(tn_context, handle_list), READONLY, NULL},
    {"_handler", T_OBJECT, offsetof(tn_context, handler), READONLY, NULL},
    {"_original_handler", T_OBJECT, offsetof(tn_context, original_handler), READONLY, NULL},
    {"_failures_before", T_ULONG, offsetof(tn_context, failures_before), READONLY, NULL},
    {0},
};

static PyGetSetDef properties[] = {
    {.name = "_entry", .set = set_entry},
    {.name = "_entered", .get = get_entered},
    {.name = "_open", .get = get_open},
    {.name = "_outer_ledger", .get = get_outer_ledger},
    {0},
};

static PyMethodDef methods[] = {
    {"__exit__", (PyCFunction)(void (*)(void))context_exit, METH_FASTCALL, NULL},
    {"_activate", context_activate, METH_NOARGS, NULL},
    {0},
};

static PyType_Slot type_slots[] = {
    {Py_tp_dealloc, context_dealloc}, {Py_tp_traverse, context_traverse}, {Py_tp_members, fields},
    {Py_tp_getset, properties},       {Py_tp_methods, methods},           {0},
};

bool tn_register_contexts(PyObject *module)
{
    return (tn_context_type =
                tn_add_type_with(module, "tenure._core.Context", sizeof(tn_context), type_slots,
                                 Py_TPFLAGS_BASETYPE | Py_TPFLAGS_HAVE_GC));
}
