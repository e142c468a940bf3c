/* The stack of open memory contexts, and the NumPy handler that follows it. Its top is in a
 * ContextVar, so threads and tasks can share the contexts below, and can outlive them.
 *
 * The caller of each function holds the GIL. A context that one returns is a new reference, or NULL
 * for none. Those that return a bool return false with an exception set. */
#ifndef TN_STACK_H
#define TN_STACK_H

#include <Python.h>

#include "os/lock.h"

typedef struct tn_context tn_context;

struct tn_context {
    PyObject_HEAD
    atomic_bool entered, open;

    /* These are set once, on entry. A pointer is NULL for none. */
    bool revokes;  /* it has a list of handles of its own */
    bool suspends; /* it hides the contexts around it */
    size_t failures_before;
    PyObject *place, *account;  /* its own account, on that place or else on the host */
    PyObject *handle_list;      /* where a new handle goes */
    PyObject *handler;          /* NumPy's handler for the host's current account */
    PyObject *original_handler; /* NumPy's handler before Tenure replaced it */

    /* Any thread inside the context may move these two links further out. */
    tn_spin_lock lock;
    tn_context *parent;
    tn_context *outer_ledger;       /* the nearest ancestor that has an account, or suspends */
    atomic_long depth_before_prune; /* more contexts can nest in it before links are moved */
};

extern PyTypeObject *tn_context_type;

/* Gets the top of the stack, which may have been closed by another thread or task. */
TN_MUST_CHECK bool tn_current_context(tn_context **context);

/* Returns the context that `link`, one of the two links of `context`, leads to. */
tn_context *tn_follow(tn_context *context, tn_context *const *link);

/* Drops both links of a context that is dying. */
void tn_unlink_context(tn_context *self);

/* Puts a new context on the stack. `place` and `account` may be None. After a failure, the caller
 * must still leave the context. */
TN_MUST_CHECK bool tn_enter_context(tn_context *self, bool revokes, bool suspends, PyObject *place,
                                    PyObject *account);

/* Closes a context with its account and its list, whatever happens, but may set an exception. One
 * that was set before stays. Returns true if there is no more to do: the context was left in order,
 * without an exception, and no handle is on its own list. */
bool tn_leave_context(tn_context *self, bool *in_order);

/* Makes `context` the top of the stack in the running thread or task. */
TN_MUST_CHECK bool tn_activate_context(tn_context *context);

/* As current_account and is_managed in _core.pyi. They return NULL and -1 with an exception set. */
PyObject *tn_current_account(PyObject *module, PyObject *place);
int tn_is_managed(void);

TN_MUST_CHECK bool tn_register_stack(PyObject *module);

#endif
