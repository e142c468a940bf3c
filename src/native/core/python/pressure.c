#include "python/pressure.h"

#include "allocator/inspect.h"
#include "allocator/place.h"
#include "allocator/sites.h"
#include "os/lock.h"
#include "python/caller.h"

typedef struct {
    size_t number; /* from 1 */
    uint16_t site;
    tn_failure failure;
    tn_holders holders;
} record;

static _Thread_local record thread_newest;
static record newest; /* of any thread; under the lock */
atomic_size_t tn_failures;

uint16_t tn_site_if_possible(void)
{
    PyGILState_STATE gil = PyGILState_Ensure();
    uint16_t site = gil == PyGILState_LOCKED ? tn_calling_site() : 0;
    PyGILState_Release(gil);
    return site;
}

/* Finalizers run here, with none of Tenure's locks held. A finalizer that allocates cannot recurse,
 * because Python ignores a collection that starts during another. */
static bool collect_garbage(void)
{
    PyGILState_STATE gil = PyGILState_Ensure();
    bool held = gil == PyGILState_LOCKED; /* a caller without the GIL expects no Python to run */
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

uintptr_t tn_collect_and_retry(tn_allocator *allocate, const tn_request *request,
                               tn_failure *failure)
{
    uintptr_t address = !failure->permanent && collect_garbage() ? allocate(request, failure) : 0;
    if (!address) {
        tn_record_failure(failure, tn_site_if_possible());
    }
    return address;
}

/* This finds the largest holders now, because they may be freed before Python reports the error. */
void tn_record_failure(const tn_failure *failure, uint16_t site)
{
    tn_failure diagnosed = *failure;
    diagnosed.code = tn_place_diagnose(failure->place, failure->code);
    tn_lock();
    tn_flush_frees();
    newest = thread_newest = (record){++tn_failures, site, diagnosed, tn_find_holders(failure)};
    tn_unlock();
}

static PyObject *failure_count(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused))
{
    return PyLong_FromSize_t(tn_failures);
}

static PyObject *last_failure(PyObject *Py_UNUSED(module), PyObject *of_any_thread)
{
    tn_lock();
    const record last = of_any_thread == Py_True ? newest : thread_newest;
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
    return Py_BuildValue("kikikNkN", last.failure.size, last.failure.cause, last.failure.owner_id,
                         last.failure.code, found->live, holders, last.number,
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
