#include "pressure.h"

#include "caller.h"
#include "lock.h"
#include "sites.h"
#include "survey.h"

static _Thread_local struct {
    size_t count;
    tn_refusal last;
    tn_holders holders;
} refusals;

uint16_t tn_site_if_possible(void)
{
    PyGILState_STATE gil = PyGILState_Ensure();
    uint16_t site = gil == PyGILState_LOCKED ? tn_calling_site() : 0;
    PyGILState_Release(gil);
    return site;
}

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

uintptr_t tn_collect_and_retry(tn_allocator *allocate, const tn_request *ask, tn_refusal *why)
{
    uintptr_t address = !why->hopeless && collect_garbage() ? allocate(ask, why) : 0;
    if (!address) {
        tn_remember_refusal(why);
    }
    return address;
}

/* The holders are found now: by the time that the error is explained, they may be gone. */
void tn_remember_refusal(const tn_refusal *why)
{
    refusals.last = *why;
    refusals.count++;
    tn_lock();
    refusals.holders = tn_find_holders(why);
    tn_unlock();
}

PyObject *tn_refusal_count(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused))
{
    return PyLong_FromSize_t(refusals.count);
}

PyObject *tn_last_refusal(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused))
{
    const tn_refusal why = refusals.last;
    const tn_holders found = refusals.holders;
    PyObject *holders = PyList_New(0);
    for (int rank = 0; holders && rank < TN_HOLDERS && found.largest[rank].site; rank++) {
        PyObject *line = PyUnicode_DecodeFSDefault(tn_site_text(found.largest[rank].site));
        PyObject *holder = Py_BuildValue("kN", found.largest[rank].size, line);
        if (!holder || PyList_Append(holders, holder) != 0) {
            Py_CLEAR(holders);
        }
        Py_XDECREF(holder);
    }
    return Py_BuildValue("kikikN", why.size, why.cause, why.culprit, why.code, found.live, holders);
}
