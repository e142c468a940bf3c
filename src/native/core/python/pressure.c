#include "python/pressure.h"

#include "allocator/inspect.h"
#include "allocator/place.h"
#include "allocator/sites.h"
#include "lines/running.h"
#include "os/lock.h"
#include "os/process.h"
#include "python/caller.h"

/* The wait for another collection is limited to a second, because that collection may be running a
 * finalizer that waits for this thread. */
#define WAIT_NS 1000000
#define MAX_WAITS 1000

typedef struct {
    size_t number; /* from 1 */
    uint16_t site;
    tn_failure failure;
    tn_holders holders;
} record;

static _Thread_local record thread_newest;
static record newest; /* of any thread; under the lock */
atomic_size_t tn_failures;
static PyObject *gc_collect;

uint16_t tn_site_if_possible(void)
{
    PyGILState_STATE gil = PyGILState_Ensure();
    uint16_t site = gil == PyGILState_LOCKED ? tn_calling_site() : 0;
    PyGILState_Release(gil);
    return site;
}

/* Asking Python is quicker, and works on any version. But it knows nothing of imports, of waiting
 * threads, or of the launcher's "<string>". */
uint16_t tn_site_for_report(size_t size)
{
    uint16_t site = size < (64 << 10) || !tn_own_python() ? tn_site_if_possible() : 0;
    return (site && *tn_site_text(site) != '<') || !tn_own_python() ? site : tn_running_site();
}

/* Python skips a collection that is requested during another, even one in another thread,
 * which may have missed this thread's garbage. So this waits for its turn. It knows that
 * it had one when the collector finds something: a cycle that it made for the purpose. */
static PyObject *collect_garbage(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused))
{
    static _Thread_local bool collecting; /* a finalizer has called this function */
    for (int waits = 0; !collecting; waits++) {
        PyObject *cycle = PyList_New(0);
        bool baited = cycle && PyList_Append(cycle, cycle) == 0;
        Py_XDECREF(cycle);
        PyErr_Clear();
        collecting = true;
        PyObject *found = PyObject_CallNoArgs(gc_collect);
        collecting = false;
        if (!found) {
            return NULL;
        }
        bool skipped = baited && PyLong_AsLong(found) == 0;
        Py_DECREF(found);
        if (!skipped || waits == MAX_WAITS) {
            break;
        }
        PyThreadState *thread = PyEval_SaveThread();
        tn_sleep_ns(WAIT_NS);
        PyEval_RestoreThread(thread);
    }
    Py_RETURN_NONE;
}

/* Finalizers run here, with none of Tenure's locks held. */
static bool collect_if_possible(void)
{
    PyGILState_STATE gil = PyGILState_Ensure();
    bool held = gil == PyGILState_LOCKED; /* a caller without the GIL expects no Python to run */
    if (held) {
        PyObject *type, *value, *traceback;
        PyErr_Fetch(&type, &value, &traceback);
        Py_XDECREF(collect_garbage(NULL, NULL));
        PyErr_Restore(type, value, traceback);
    }
    PyGILState_Release(gil);
    return held;
}

uintptr_t tn_collect_and_retry(tn_allocator *allocate, const tn_request *request,
                               tn_failure *failure)
{
    uintptr_t address =
        !failure->permanent && collect_if_possible() ? allocate(request, failure) : 0;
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
    {"collect_garbage", collect_garbage, METH_NOARGS, NULL},
    {"failure_count", failure_count, METH_NOARGS, NULL},
    {"last_failure", last_failure, METH_O, NULL},
    {0},
};

bool tn_register_pressure(PyObject *module)
{
    PyObject *gc = PyImport_ImportModule("gc");
    gc_collect = gc ? PyObject_GetAttrString(gc, "collect") : NULL;
    Py_XDECREF(gc);
    return gc_collect && PyModule_AddFunctions(module, functions) == 0;
}
