#include "python/pressure.h"

#include "allocator/inspect.h"
#include "allocator/place.h"
#include "allocator/sites.h"
#include "os/lock.h"
#include "python/caller.h"

typedef struct {
    size_t number; /* from 1 */
    uint16_t site;
    tn_failure why;
    tn_holders holders;
} record;

static _Thread_local record own;
static record newest; /* of any thread; under the lock */
atomic_size_t tn_failures;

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

uintptr_t tn_collect_and_retry(tn_allocator *allocate, const tn_request *ask, tn_failure *why)
{
    uintptr_t address = !why->hopeless && collect_garbage() ? allocate(ask, why) : 0;
    if (!address) {
        tn_remember_failure(why, tn_site_if_possible());
    }
    return address;
}

/* The holders are found now: by the time that the error is explained, they may be gone. */
void tn_remember_failure(const tn_failure *why, uint16_t site)
{
    tn_failure diagnosed = *why;
    diagnosed.code = tn_place_diagnose(why->place, why->code);
    tn_lock();
    newest = own = (record){++tn_failures, site, diagnosed, tn_find_holders(why)};
    tn_unlock();
}

static PyObject *failure_count(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused))
{
    return PyLong_FromSize_t(tn_failures);
}

static PyObject *last_failure(PyObject *Py_UNUSED(module), PyObject *of_any_thread)
{
    tn_lock();
    const record last = of_any_thread == Py_True ? newest : own;
    tn_unlock();
    const tn_holders *found = &last.holders;
    PyObject *holders = PyList_New(0);
    for (int rank = 0; holders && rank < TN_HOLDERS && found->largest[rank].site; rank++) {
        PyObject *line = PyUnicode_DecodeFSDefault(tn_site_text(found->largest[rank].site));
        PyObject *holder = Py_BuildValue("kN", found->largest[rank].size, line);
        if (!holder || PyList_Append(holders, holder) != 0) {
            Py_CLEAR(holders);
        }
        Py_XDECREF(holder);
    }
    return Py_BuildValue("kikikNkN", last.why.size, last.why.cause, last.why.culprit, last.why.code,
                         found->live, holders, last.number,
                         PyUnicode_DecodeFSDefault(tn_site_text(last.site)));
}

static PyMethodDef functions[] = {
    {"failure_count", failure_count, METH_NOARGS, NULL},
    {"last_failure", last_failure, METH_O, NULL},
    {0},
};

bool tn_register_pressure(PyObject *module)
{
    return PyModule_AddFunctions(module, functions) == 0;
}
