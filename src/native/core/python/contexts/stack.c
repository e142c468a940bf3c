#include "python/contexts/stack.h"

#include "python/account_type.h"
#include "python/handle_type.h"
#include "python/numpy_hook.h"
#include "python/os/gil.h"
#include "python/pressure.h"
#include "python/types.h"

#define FIRST_PRUNE_DEPTH 2

PyTypeObject *tn_context_type;

/* See set_stack_hooks in _core.pyi. */
static PyObject *get_current, *set_current, *process_state, *host_root, *root_handler,
    *process_account, *process_handler, *installed_handler;
static PyObject *installed_name, *root_name;

static tn_context *hold(tn_context *context)
{
    return (tn_context *)Py_XNewRef((PyObject *)context);
}

static void drop(tn_context *context)
{
    Py_XDECREF((PyObject *)context);
}

/* Gives a borrowed context, which is NULL for None. */
static bool as_context(PyObject *object, tn_context **context)
{
    bool valid = PyObject_TypeCheck(object, tn_context_type);
    *context = valid ? (tn_context *)object : NULL;
    if (valid) {
        tn_take_over(object);
    } else if (object != Py_None) {
        PyErr_SetString(PyExc_TypeError, "expected a memory context or None");
    }
    return valid || object == Py_None;
}

bool tn_current_context(tn_context **context)
{
    *context = NULL;
    PyObject *top = PyObject_CallNoArgs(get_current);
    bool valid = top && as_context(top, context);
    if (!*context) {
        Py_XDECREF(top);
    }
    return valid;
}

tn_context *tn_follow(tn_context *context, tn_context *const *link)
{
    tn_lock_unless_gil(&context->lock);
    tn_context *next = hold(*link);
    tn_unlock_unless_gil(&context->lock);
    return next;
}

/* These two take over the caller's reference. */

static tn_context *step(tn_context *context, tn_context *const *link)
{
    tn_context *next = tn_follow(context, link);
    drop(context);
    return next;
}

/* Returns the first of `context` and its ancestors that is open, or that is `stop`. */
static tn_context *skip_closed(tn_context *context, const tn_context *stop)
{
    while (context && context != stop && !context->open) {
        context = step(context, &context->parent);
    }
    return context;
}

static tn_context *open_parent(tn_context *context)
{
    return skip_closed(tn_follow(context, &context->parent), NULL);
}

static void link_to(tn_context *self, tn_context *parent, long depth_before_prune)
{
    bool transparent = parent && !parent->account && !parent->suspends;
    tn_context *ledger = transparent ? tn_follow(parent, &parent->outer_ledger) : hold(parent);
    tn_lock_unless_gil(&self->lock);
    tn_context *old_parent = self->parent, *old_ledger = self->outer_ledger;
    self->parent = hold(parent);
    self->outer_ledger = ledger;
    tn_unlock_unless_gil(&self->lock);
    self->depth_before_prune = depth_before_prune;
    drop(old_parent);
    drop(old_ledger);
}

void tn_unlink_context(tn_context *self)
{
    link_to(self, NULL, 0);
}

/* Unlinks closed ancestors. Otherwise, tasks that each start the next would grow an endless chain.
 * It runs only when the chain may have doubled, so that deep nesting takes linear time. */
static bool prune(tn_context *self)
{
    PyObject *chain = PyList_New(0);
    for (tn_context *each = chain ? hold(self) : NULL, *next; each; each = next) {
        if (PyList_Append(chain, (PyObject *)each) != 0) {
            Py_CLEAR(chain);
        }
        next = chain ? open_parent(each) : NULL;
        drop(each);
    }
    if (!chain) {
        return false;
    }
    tn_context *parent = NULL;
    for (Py_ssize_t length = PyList_Size(chain), inside = length - 1; inside >= 0; inside--) {
        tn_context *each = (tn_context *)PyList_GetItem(chain, inside);
        link_to(each, parent, length + inside);
        parent = each;
    }
    Py_DECREF(chain);
    tn_link_past_closed_lists(self->handle_list);
    return true;
}

/* A scope inside another context keeps NumPy's handler, which is slow to set. */
static bool set_top(PyObject *context, PyObject *handler)
{
    PyObject *arguments[] = {handler ? handler : Py_None, set_current, context};
    PyObject *current = tn_get_numpy_handler(NULL, NULL);
    PyObject *result = !current             ? NULL
                       : current == handler ? tn_set_variable(set_current, context)
                                            : tn_set_numpy_handler(NULL, arguments, 3);
    Py_XDECREF(current);
    Py_XDECREF(result);
    return result != NULL;
}

bool tn_activate_context(tn_context *context)
{
    return set_top((PyObject *)context,
                   context->suspends ? context->original_handler : context->handler);
}

/* Sets the handlers and the list, from those of the top of the stack and of the open `parent`. */
TN_CONSTRUCTOR static bool inherit(tn_context *self, const tn_context *top,
                                   const tn_context *parent)
{
    PyObject *found = top ? Py_XNewRef(top->original_handler) : tn_get_numpy_handler(NULL, NULL);
    if (!found && !top) {
        return false;
    }
    self->original_handler = found == installed_handler ? NULL : Py_XNewRef(found);
    Py_XDECREF(found);

    PyObject *outer_list = parent ? parent->handle_list : NULL;
    if (!self->revokes && !self->suspends) {
        self->handle_list = Py_XNewRef(outer_list);
    } else if (!(self->handle_list = tn_open_handle_list(outer_list, self->suspends))) {
        return false;
    }

    PyObject *outer_handler = parent ? parent->handler : process_handler;
    self->handler = self->account && !self->place
                        ? tn_new_numpy_handler(tn_account_of(self->account))
                        : Py_NewRef(self->suspends ? root_handler : outer_handler);
    return self->handler != NULL;
}

TN_CONSTRUCTOR bool tn_enter_context(tn_context *self, bool revokes, bool suspends, PyObject *place,
                                     PyObject *account)
{
    tn_take_over(self); /* from the last object at this address */
    if (account != Py_None && !Py_IS_TYPE(account, tn_account_type)) {
        PyErr_SetString(PyExc_TypeError, "expected an Account or None");
        return false;
    }
    self->revokes = revokes;
    self->suspends = suspends;
    self->failures_before = tn_failures;
    self->place = place == Py_None ? NULL : Py_NewRef(place);
    self->account = account == Py_None ? NULL : Py_NewRef(account);

    tn_context *top;
    if (!tn_current_context(&top)) {
        return false;
    }
    tn_context *parent = skip_closed(hold(top), NULL);
    long depth = parent ? parent->depth_before_prune - 1 : FIRST_PRUNE_DEPTH;
    link_to(self, parent, depth);
    bool ready = inherit(self, top, parent) && (depth >= 0 || prune(self));
    drop(parent);
    drop(top);
    self->open = ready;
    tn_hand_over(self);
    return ready && tn_activate_context(self);
}

/* Returns -1 with an exception set. */
static int is_installed(void)
{
    PyObject *installed = PyObject_GetAttr(process_state, installed_name);
    Py_XDECREF(installed);
    return installed ? installed == Py_True : -1;
}

static bool activate_parent(tn_context *self)
{
    tn_context *parent = open_parent(self);
    if (parent) {
        bool activated = tn_activate_context(parent);
        drop(parent);
        return activated;
    }
    int installed = is_installed();
    return installed >= 0 &&
           set_top(Py_None, installed ? installed_handler : self->original_handler);
}

bool tn_leave_context(tn_context *self, bool *in_order)
{
    PyObject *type, *value, *traceback;
    PyErr_Fetch(&type, &value, &traceback);
    tn_take_over(self);
    tn_context *innermost;
    *in_order =
        tn_current_context(&innermost) && (innermost = skip_closed(innermost, self)) == self;
    self->open = false;
    /* Out of order, it stays on the stack, closed, and is skipped. */
    bool done = *in_order && activate_parent(self);
    drop(innermost);
    if ((self->revokes || self->suspends) && self->handle_list) {
        done &= tn_close_handle_list(self->handle_list);
    }
    if (self->account) {
        tn_close_account(tn_account_of(self->account));
    }
    if (type) {
        PyErr_Restore(type, value, traceback);
    }
    return done && !type;
}

PyObject *tn_current_account(PyObject *Py_UNUSED(module), PyObject *place)
{
    const PyObject *wanted = place == Py_None ? NULL : place;
    tn_context *each;
    if (!tn_current_context(&each)) {
        return NULL;
    }
    while (each && !(each->open && (each->suspends || (each->account && each->place == wanted)))) {
        each = step(each, &each->outer_ledger);
    }
    PyObject *account = each && !each->suspends ? Py_NewRef(each->account)
                        : wanted                ? PyObject_GetAttr(place, root_name)
                                                : Py_NewRef(each ? host_root : process_account);
    drop(each);
    if (account && !Py_IS_TYPE(account, tn_account_type)) {
        Py_DECREF(account);
        return PyErr_Format(PyExc_TypeError, "the root of %R is not an Account", place);
    }
    return account;
}

int tn_is_managed(void)
{
    tn_context *context;
    if (!tn_current_context(&context)) {
        return -1;
    }
    context = skip_closed(context, NULL);
    int managed = context ? !context->suspends : is_installed();
    drop(context);
    return managed;
}

static PyObject *is_managed(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused))
{
    int managed = tn_is_managed();
    return managed < 0 ? NULL : PyBool_FromLong(managed);
}

static PyObject *first_open(PyObject *Py_UNUSED(module), PyObject *argument)
{
    tn_context *context;
    if (!as_context(argument, &context)) {
        return NULL;
    }
    context = skip_closed(hold(context), NULL);
    return context ? (PyObject *)context : Py_NewRef(Py_None);
}

static PyObject *set_stack_hooks(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    if (!PyArg_ParseTuple(arguments, "OOOOOOOO", &get_current, &set_current, &process_state,
                          &process_account, &process_handler, &installed_handler, &host_root,
                          &root_handler)) {
        return NULL;
    }
    Py_INCREF(arguments); /* the tuple keeps them alive for ever */
    Py_RETURN_NONE;
}

static PyMethodDef functions[] = {
    {"current_account", tn_current_account, METH_O, NULL},
    {"is_managed", is_managed, METH_NOARGS, NULL},
    {"first_open", first_open, METH_O, NULL},
    {"set_stack_hooks", set_stack_hooks, METH_VARARGS, NULL},
    {0},
};

bool tn_register_stack(PyObject *module)
{
    return (installed_name = PyUnicode_InternFromString("installed")) &&
           (root_name = PyUnicode_InternFromString("root")) &&
           PyModule_AddFunctions(module, functions) == 0;
}
