#include "pressure.h"

static _Thread_local struct {
    bool present;
    tn_refusal why;
} last;

/* Finalizers run here, under no lock of ours. One that allocates cannot recurse: Python ignores a
 * collection that starts during another. */
static bool collect_garbage(void)
{
    PyGILState_STATE gil = PyGILState_Ensure();
    bool held = gil == PyGILState_LOCKED; /* a caller that let it go expects no Python to run */
    if (held) {
        PyObject *type, *value, *traceback;
        PyErr_Fetch(&type, &value, &traceback);
        int was_enabled = PyGC_Enable(); /* PyGC_Collect does nothing otherwise */
        PyGC_Collect();
        if (!was_enabled) {
            PyGC_Disable();
        }
        PyErr_Restore(type, value, traceback);
    }
    PyGILState_Release(gil);
    return held;
}

uintptr_t tn_allocate_or_collect(tn_account *account, size_t size, bool zeroed)
{
    tn_refusal why;
    uintptr_t address = tn_allocate(account, size, zeroed, &why);
    if (!address && !why.hopeless && collect_garbage()) {
        address = tn_allocate(account, size, zeroed, &why);
    }
    if (!address) {
        tn_remember_refusal(&why);
    }
    return address;
}

void tn_remember_refusal(const tn_refusal *why)
{
    last.why = *why;
    last.present = true;
}

PyObject *tn_take_refusal(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused))
{
    if (!last.present) {
        Py_RETURN_NONE;
    }
    last.present = false;
    return Py_BuildValue("kkki", last.why.size, last.why.budget, last.why.live, last.why.code);
}
