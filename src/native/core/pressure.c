#include "pressure.h"

static _Thread_local struct {
    size_t count;
    tn_refusal last;
} refusals;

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

uintptr_t tn_allocate_or_collect(tn_allocator *allocate, tn_account *account, size_t size,
                                 bool zeroed)
{
    tn_refusal why;
    uintptr_t address = allocate(account, size, zeroed, &why);
    if (!address && !why.hopeless && collect_garbage()) {
        address = allocate(account, size, zeroed, &why);
    }
    if (!address) {
        tn_remember_refusal(&why);
    }
    return address;
}

void tn_remember_refusal(const tn_refusal *why)
{
    refusals.last = *why;
    refusals.count++;
}

PyObject *tn_refusal_count(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused))
{
    return PyLong_FromSize_t(refusals.count);
}

PyObject *tn_last_refusal(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused))
{
    const tn_refusal *why = &refusals.last;
    return Py_BuildValue("kkki", why->size, why->budget, why->live, why->code);
}
