/* tenure._core, the Python interface to the allocator. src/tenure/_core.pyi documents each name. */
#include "allocator/file_source.h"
#include "allocator/guard.h"
#include "allocator/inspect.h"
#include "allocator/place.h"
#include "common/faults.h"
#include "os/host_source.h"
#include "os/lock.h"
#include "os/malloc_meter.h"
#include "os/malloc_trim.h"
#include "python/account_type.h"
#include "python/caller.h"
#include "python/contexts/context_type.h"
#include "python/contexts/exit_type.h"
#include "python/contexts/reusable_type.h"
#include "python/contexts/stack.h"
#include "python/cupy_hook.h"
#include "python/file_type.h"
#include "python/handle_type.h"
#include "python/method_type.h"
#include "python/numpy_hook.h"
#include "python/os/gil.h"
#include "python/pool_type.h"
#include "python/pressure.h"
#include "python/tracer_type.h"

/* Takes the result of tn_place_create. */
static PyObject *root_of(const tn_place *place)
{
    return tn_wrap_account(place ? place->root : NULL);
}

static PyObject *open_place(PyObject *Py_UNUSED(module), PyObject *capsule)
{
    tn_source *source = PyCapsule_GetPointer(capsule, TN_SOURCE_CAPSULE);
    return source ? root_of(tn_place_create(source)) : NULL;
}

static PyObject *file_at(PyObject *Py_UNUSED(module), PyObject *argument)
{
    uintptr_t address = PyLong_AsSize_t(argument);
    if (PyErr_Occurred()) {
        return NULL;
    }
    char name[PATH_MAX];
    size_t offset;
    return tn_file_locate(address, name, &offset) ? Py_BuildValue("yk", name, offset)
                                                  : Py_NewRef(Py_None);
}

static PyObject *trim_malloc(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused))
{
    PyThreadState *thread = PyEval_SaveThread();
    tn_trim_malloc();
    PyEval_RestoreThread(thread);
    Py_RETURN_NONE;
}

static PyObject *set_ram(PyObject *Py_UNUSED(module), PyObject *argument)
{
    size_t size = PyLong_AsSize_t(argument);
    if (PyErr_Occurred()) {
        return NULL;
    }
    tn_host_set_ram(size);
    Py_RETURN_NONE;
}

static PyObject *make_immortal(PyObject *Py_UNUSED(module), PyObject *object)
{
    tn_make_immortal(object);
    return Py_NewRef(object);
}

static PyObject *malloc_in_use(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused))
{
    return PyLong_FromLongLong(tn_malloc_in_use());
}

static PyObject *inject_faults(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    size_t first;
    int lasting;
    if (!PyArg_ParseTuple(arguments, "kp", &first, &lasting)) {
        return NULL;
    }
    tn_lock();
    tn_reset_recent(); /* the fast path passes no fault point */
    size_t passed = tn_inject_faults(first, lasting);
    tn_unlock();
    return PyLong_FromSize_t(passed);
}

static PyObject *should_inject_fault(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused))
{
    return PyBool_FromLong(tn_should_inject_fault());
}

/* Without this check, a bad write to an array that was never freed, or is still in quarantine,
 * would go unnoticed. */
static void check_at_exit(void)
{
    tn_lock();
    const char *problem = tn_check(tn_host_place);
    problem = problem ? problem : tn_check(tn_file_place);
    if (problem) {
        tn_guard_fail(problem);
    }
    tn_unlock();
}

static PyMethodDef functions[] = {
    {"open_place", open_place, METH_O, NULL},
    {"file_at", file_at, METH_O, NULL},
    {"trim_malloc", trim_malloc, METH_NOARGS, NULL},
    {"set_ram", set_ram, METH_O, NULL},
    {"make_immortal", make_immortal, METH_O, NULL},
    {"malloc_in_use", malloc_in_use, METH_NOARGS, NULL},
    {"inject_faults", inject_faults, METH_VARARGS, NULL},
    {"should_inject_fault", should_inject_fault, METH_NOARGS, NULL},
    {0},
};

static PyModuleDef definition = {
    PyModuleDef_HEAD_INIT,
    .m_name = "tenure._core",
    .m_size = -1,
    .m_methods = functions,
};

static bool add_place(PyObject *module, const char *name, const tn_place *place)
{
    PyObject *root = root_of(place);
    int status = PyModule_AddObjectRef(module, name, root);
    Py_XDECREF(root);
    return status == 0;
}

/* Each adds its own types and functions to the module, or returns false with an exception set. */
static bool (*const parts[])(PyObject *module) = {
    tn_register_accounts,  tn_register_caller,
    tn_register_cupy_hook, tn_register_exit,
    tn_register_files,     tn_register_handles,
    tn_register_methods,   tn_register_numpy_hook,
    tn_register_pools,     tn_register_pressure,
    tn_register_tracers,   tn_register_stack,
    tn_register_contexts,  tn_register_reusable_contexts,
};

static bool fill_module(PyObject *module)
{
    const char *bad_setting = tn_guard_bad_setting();
    if (bad_setting) {
        PyErr_Format(PyExc_ImportError, "TENURE_GUARD must be 0 or 1, not '%s'", bad_setting);
        return false;
    }
    if (!tn_open_host_places()) {
        PyErr_NoMemory();
        return false;
    }
    for (size_t each = 0; each < sizeof parts / sizeof *parts; each++) {
        if (!parts[each](module)) {
            return false;
        }
    }
    if (!add_place(module, "host", tn_host_place) || !add_place(module, "files", tn_file_place)) {
        return false;
    }
    if (tn_guarded) {
        (void)Py_AtExit(check_at_exit);
    }
    return PyModule_AddObjectRef(module, "GUARDED", tn_guarded ? Py_True : Py_False) == 0 &&
           PyModule_AddIntConstant(module, "NO_METADATA", TN_NO_METADATA) == 0 &&
           PyModule_AddIntConstant(module, "TOO_MANY_MAPPINGS", TN_TOO_MANY_MAPPINGS) == 0 &&
           PyModule_AddStringConstant(module, "VERSION", TN_VERSION) == 0 &&
           PyModule_AddStringConstant(module, "COMPILER", TN_COMPILER) == 0;
}

PyMODINIT_FUNC PyInit__core(void)
{
    PyObject *module = tn_import_numpy() == 0 ? tn_create_module(&definition) : NULL;
    if (module && !fill_module(module)) {
        Py_CLEAR(module);
    }
    return module;
}
