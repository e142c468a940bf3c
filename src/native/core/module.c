/* tenure._core: the Python face of the allocator. src/tenure/_core.pyi documents each name. */
#include "caller.h"
#include "faults.h"
#include "file.h"
#include "guard.h"
#include "hook.h"
#include "host.h"
#include "lock.h"
#include "malloc_meter.h"
#include "malloc_trim.h"
#include "opening.h"
#include "pressure.h"
#include "survey.h"
#include "types.h"

#include <stdlib.h>

tn_place *tn_file_place;
static tn_place *host_place;

/* A place lasts as long as the process. Without a source, it shares the host's addresses. Returns
 * its root account, or NULL with an exception set. */
static PyObject *new_place(tn_source *source, tn_place **result)
{
    struct {
        tn_place place;
        tn_index index;
    } *new = calloc(1, sizeof *new);
    if (!new || (source && !tn_index_init(&new->index))) {
        free(new);
        return PyErr_NoMemory();
    }
    tn_place *place = *result = &new->place;
    place->guarded = tn_guarded && (!source || source->on_host);
    place->index = source ? &new->index : host_place->index;
    place->gap = place->guarded ? TN_GUARD_GAP : tn_guarded ? source->alignment : 0;

    tn_lock();
    place->pool = source ? tn_pool_create(place, source) : NULL;
    tn_account *root = source && !place->pool ? NULL : tn_ledger_open(place, NULL, SIZE_MAX);
    if (root) {
        place->root = root;
        root->references++; /* one for the place, one for the caller */
        root->named_from = place->gap ? 0 : root->named_from;
    }
    if (place->pool) {
        place->pool->has_slabs = source == &tn_host_source && !place->gap;
    }
    tn_unlock();
    return tn_wrap_account(root);
}

static PyObject *open_place(PyObject *Py_UNUSED(module), PyObject *capsule)
{
    tn_place *place;
    tn_source *source = PyCapsule_GetPointer(capsule, TN_SOURCE_CAPSULE);
    return source ? new_place(source, &place) : NULL;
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
    tn_routes_changed(); /* or a request could take over a freed one, and pass no point */
    size_t passed = tn_inject_faults(first, lasting);
    tn_unlock();
    return PyLong_FromSize_t(passed);
}

static PyObject *should_inject_fault(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused))
{
    return PyBool_FromLong(tn_should_inject_fault());
}

/* A fault in an array that was never freed, or in one of the last that were, would go unseen. */
static void check_at_exit(void)
{
    tn_lock();
    const char *fault = tn_check(host_place);
    fault = fault ? fault : tn_check(tn_file_place);
    if (fault) {
        tn_guard_fail(fault);
    }
    tn_unlock();
}

static PyMethodDef functions[] = {
    {"open_place", open_place, METH_O, NULL},
    {"open_pool", (PyCFunction)(void (*)(void))tn_open_pool, METH_VARARGS | METH_KEYWORDS, NULL},
    {"open_handle_list", tn_open_handle_list, METH_VARARGS, NULL},
    {"new_handle", (PyCFunction)(void (*)(void))tn_new_handle, METH_FASTCALL, NULL},
    {"set_method_hooks", tn_set_method_hooks, METH_VARARGS, NULL},
    {"set_always_wrap", tn_set_always_wrap, METH_O, NULL},
    {"make_cupy_hook", tn_make_cupy_hook, METH_VARARGS, NULL},
    {"make_method", tn_make_method, METH_VARARGS, NULL},
    {"start_tracer", tn_start_tracer, METH_NOARGS, NULL},
    {"file_at", file_at, METH_O, NULL},
    {"open_file", tn_open_file, METH_VARARGS, NULL},
    {"trim_malloc", trim_malloc, METH_NOARGS, NULL},
    {"set_ram", set_ram, METH_O, NULL},
    {"malloc_in_use", malloc_in_use, METH_NOARGS, NULL},
    {"inject_faults", inject_faults, METH_VARARGS, NULL},
    {"should_inject_fault", should_inject_fault, METH_NOARGS, NULL},
    {"get_numpy_handler", tn_hook_get_handler, METH_NOARGS, NULL},
    {"set_numpy_handler", (PyCFunction)(void (*)(void))tn_hook_set_handler, METH_FASTCALL, NULL},
    {"set_variable", tn_set_variable, METH_VARARGS, NULL},
    {"leased_array", tn_leased_array, METH_VARARGS, NULL},
    {"calling_line", tn_calling_line, METH_NOARGS, NULL},
    {"set_library_files", tn_set_library_files, METH_VARARGS, NULL},
    {"failure_count", tn_failure_count, METH_NOARGS, NULL},
    {"last_failure", tn_last_failure, METH_O, NULL},
    {0},
};

static PyModuleDef definition = {
    PyModuleDef_HEAD_INIT,
    .m_name = "tenure._core",
    .m_size = -1,
    .m_methods = functions,
};

void tn_free_object(PyObject *self)
{
    PyTypeObject *type = Py_TYPE(self);
    PyObject_Free(self);
    Py_DECREF((PyObject *)type);
}

PyTypeObject *tn_add_type(PyObject *module, const char *name, int size, PyType_Slot *slots)
{
    return tn_add_type_with(module, name, size, slots, Py_TPFLAGS_DISALLOW_INSTANTIATION);
}

PyTypeObject *tn_add_type_with(PyObject *module, const char *name, int size, PyType_Slot *slots,
                               unsigned flags)
{
    PyType_Spec spec = {name, size, 0, Py_TPFLAGS_DEFAULT | Py_TPFLAGS_IMMUTABLETYPE | flags,
                        slots};
    PyTypeObject *type = (PyTypeObject *)PyType_FromSpec(&spec);
    return type && PyModule_AddType(module, type) == 0 ? type : NULL;
}

static bool add_place(PyObject *module, const char *name, tn_source *source, tn_place **place)
{
    PyObject *root = new_place(source, place);
    int status = PyModule_AddObjectRef(module, name, root);
    Py_XDECREF(root);
    return status == 0;
}

static bool fill_module(PyObject *module)
{
    if (!tn_guard_configure()) {
        PyErr_Format(PyExc_ImportError, "TENURE_GUARD must be 0 or 1, not '%s'",
                     getenv("TENURE_GUARD"));
        return false;
    }
    if (!tn_add_account_types(module) || !tn_add_pool_type(module) ||
        !tn_add_handle_types(module) || !tn_add_exiting_type(module) ||
        !tn_add_method_type(module) || !tn_add_tracer_type(module) ||
        !add_place(module, "host", &tn_host_source, &host_place) ||
        !add_place(module, "files", NULL, &tn_file_place)) {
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
    PyObject *module = tn_hook_init() == 0 ? PyModule_Create(&definition) : NULL;
    if (module && !fill_module(module)) {
        Py_CLEAR(module);
    }
    return module;
}
