/* A workspace is entered and left in each step of a loop, when the step's arrays have just pushed
 * everything else out of the processor's caches. So the usual cycle calls no Python from here. */
#include "python/contexts/reusable_type.h"

#include "python/account_type.h"
#include "python/contexts/exit_type.h"
#include "python/contexts/stack.h"
#include "python/pool_type.h"
#include "python/types.h"

#include <structmember.h>

enum { IDLE, IN_USE, CLOSED };

/* The thread that changes `state` to IN_USE, and then the one that takes `cycle`, owns the rest. */
typedef struct {
    PyObject_HEAD
    atomic_int state;
    tn_context *_Atomic cycle;
    size_t cycle_count;
    char settled;
} Reusable;

/* Takes over the reference to `cycle`. */
static PyObject *leave(Reusable *self, tn_context *cycle, PyObject *error)
{
    bool in_order, done = tn_leave_context(cycle, &in_order);
    PyObject *result = done && self->settled && error == Py_None
                           ? Py_NewRef(Py_None)
                           : tn_finish_exit((PyObject *)self, error, in_order ? Py_True : Py_False,
                                            (PyObject *)cycle);
    self->state = IDLE;
    Py_DECREF((PyObject *)cycle);
    return result;
}

static bool enter(tn_context *cycle, PyObject *place, tn_pool *pool)
{
    if (atomic_exchange(&cycle->entered, true)) {
        PyErr_SetString(PyExc_ValueError, "a cycle needs a new Context");
        return false;
    }
    PyObject *parent = tn_current_account(NULL, place);
    PyObject *account = parent ? tn_open_cycle_account(tn_account_of(parent), pool) : NULL;
    bool entered = account && tn_enter_context(cycle, true, false, place, account);
    Py_XDECREF(account);
    Py_XDECREF(parent);
    return entered;
}

static int set_entry(PyObject *object, PyObject *entry, void *Py_UNUSED(closure))
{
    Reusable *self = (Reusable *)object;
    tn_context *cycle;
    PyObject *place;
    tn_pool *pool;
    if (!PyArg_Parse(entry, "(O!OO&)", tn_context_type, &cycle, &place, tn_as_pool, &pool)) {
        return -1;
    }
    if (!atomic_compare_exchange_strong(&self->state, &(int){IDLE}, IN_USE)) {
        return tn_refuse(object, "entered");
    }
    if (!enter(cycle, place, pool)) {
        (void)tn_leave_context(cycle, &(bool){false});
        self->state = IDLE;
        return -1;
    }
    self->cycle_count++;
    self->cycle = (tn_context *)Py_NewRef((PyObject *)cycle);
    return 0;
}

static PyObject *reusable_exit(PyObject *object, PyObject *const *arguments, Py_ssize_t count)
{
    Reusable *self = (Reusable *)object;
    if (!tn_check_exit_arguments(count)) {
        return NULL;
    }
    tn_context *cycle = atomic_exchange(&self->cycle, NULL);
    if (!cycle) {
        tn_refuse(object, "left");
        return NULL;
    }
    return leave(self, cycle, arguments[1]);
}

static PyObject *reusable_close(PyObject *object, PyObject *Py_UNUSED(unused))
{
    int state = IDLE;
    atomic_compare_exchange_strong(&((Reusable *)object)->state, &state, CLOSED);
    if (state == IN_USE) {
        tn_refuse(object, "closed");
        return NULL;
    }
    Py_RETURN_NONE;
}

static PyObject *get_closed(PyObject *self, void *Py_UNUSED(closure))
{
    return PyBool_FromLong(((Reusable *)self)->state == CLOSED);
}

TN_WORLD_STOPPED static int reusable_traverse(PyObject *self, visitproc visit, void *arg)
{
    tn_context *cycle = ((Reusable *)self)->cycle;
    Py_VISIT(Py_TYPE(self));
    Py_VISIT(cycle);
    return 0;
}

static void reusable_dealloc(PyObject *self)
{
    PyObject_GC_UnTrack(self);
    Py_XDECREF((PyObject *)atomic_load(&((Reusable *)self)->cycle));
    tn_free_object(self);
}

static PyMemberDef fields[] = {
    {"_cycle_count", T_ULONG, offsetof(Reusable, cycle_count), READONLY, NULL},
    {"_settled", T_BOOL, offsetof(Reusable, settled), 0, NULL},
    {0},
};

static PyGetSetDef properties[] = {
    {.name = "_entry", .set = set_entry},
    {.name = "_closed", .get = get_closed},
    {0},
};

static PyMethodDef methods[] = {
    {"__exit__", (PyCFunction)(void (*)(void))reusable_exit, METH_FASTCALL, NULL},
    {"_close", reusable_close, METH_NOARGS, NULL},
    {0},
};

static PyType_Slot type_slots[] = {
    {Py_tp_dealloc, reusable_dealloc}, {Py_tp_traverse, reusable_traverse},
    {Py_tp_members, fields},           {Py_tp_getset, properties},
    {Py_tp_methods, methods},          {0},
};

bool tn_register_reusable_contexts(PyObject *module)
{
    return tn_add_type_with(module, "tenure._core.ReusableContext", sizeof(Reusable), type_slots,
                            Py_TPFLAGS_BASETYPE | Py_TPFLAGS_HAVE_GC);
}
