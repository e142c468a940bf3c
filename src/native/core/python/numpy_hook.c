#include "python/numpy_hook.h"

#include "allocator/recent.h"
#include "os/lock.h"
#include "os/sanitizer.h"
#include "python/os/gil.h"
#include "python/pressure.h"

#include <string.h>

#define NPY_NO_DEPRECATED_API NPY_2_0_API_VERSION
#define NPY_TARGET_VERSION NPY_2_0_API_VERSION
#include <numpy/arrayobject.h>

#define HANDLER_CAPSULE "mem_handler"

static inline void *hand_over(void *data)
{
    if (data) {
        tn_hand_over(data);
    }
    return data;
}

static __attribute__((noinline)) void *allocate_anew(tn_account *account, size_t size,
                                                     uint16_t site, bool zeroed)
{
    tn_request request = {
        .account = account, .size = size, .site = site, .zeroed = zeroed, .may_recur = true};
    return (void *)tn_allocate_or_collect(tn_allocate, &request);
}

static inline __attribute__((always_inline)) void *allocate(tn_account *account, size_t size,
                                                            bool zeroed)
{
    tn_take_over(account);
    uint16_t site = tn_site_for(account, size);
    /* Without the GIL, threads must meet at the bin's lock, because that spreads them out. */
    bool worth_trying = !TN_HAS_GIL || tn_recent_may_hold(size);
    void *reused = worth_trying ? (void *)tn_allocate_recent(account, size, site) : NULL;
    if (!reused) {
        return hand_over(allocate_anew(account, size, site, zeroed));
    }
    return hand_over(zeroed ? memset(reused, 0, size) : reused);
}

static void *hook_malloc(void *account, size_t size)
{
    return allocate(account, size, false);
}

static void *hook_calloc(void *account, size_t count, size_t width)
{
    size_t size;
    return __builtin_mul_overflow(count, width, &size) ? NULL : allocate(account, size, true);
}

/* Never collects garbage: NumPy calls this without the GIL, and with an array half-changed. */
static void *hook_realloc(void *account, void *data, size_t size)
{
    tn_take_over(data ? data : account);
    tn_failure failure;
    tn_request request = {.account = account, .size = size};
    uintptr_t address =
        data ? tn_reallocate(&request, (uintptr_t)data, &failure) : tn_allocate(&request, &failure);
    if (!address) {
        tn_record_failure(&failure, 0);
    }
    return hand_over((void *)address);
}

/* NumPy's size can be wrong; the block knows its own. */
static void hook_free(void *account, void *data, size_t Py_UNUSED(size))
{
    if (data) {
        tn_take_over(data);
        if (!tn_recent_defer_free((uintptr_t)data)) {
            tn_free(((tn_account *)account)->place, (uintptr_t)data);
        }
    }
}

static void destroy_handler(PyObject *capsule)
{
    PyDataMem_Handler *handler = PyCapsule_GetPointer(capsule, HANDLER_CAPSULE);
    tn_lock();
    tn_ledger_release(handler->allocator.ctx);
    tn_unlock();
    PyMem_Free(handler);
}

int tn_import_numpy(void)
{
    return PyArray_ImportNumPyAPI();
}

TN_CONSTRUCTOR PyObject *tn_new_numpy_handler(tn_account *account)
{
    PyDataMem_Handler *handler = PyMem_Malloc(sizeof *handler);
    if (!handler) {
        return PyErr_NoMemory();
    }
    *handler = (PyDataMem_Handler){
        .name = "tenure",
        .version = 1,
        .allocator = {account, hook_malloc, hook_calloc, hook_realloc, hook_free},
    };
    PyObject *capsule = PyCapsule_New(handler, HANDLER_CAPSULE, destroy_handler);
    if (!capsule) {
        PyMem_Free(handler);
        return NULL;
    }
    tn_lock();
    account->references++;
    tn_unlock();
    tn_hand_over(account);
    return capsule;
}

PyObject *tn_get_numpy_handler(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused))
{
    return PyDataMem_GetHandler();
}

/* Python 3.11 can collect garbage in the middle of setting a context variable, and crashes if a
 * finalizer then sets another. So the collector is off meanwhile. */
PyObject *tn_set_numpy_handler(PyObject *Py_UNUSED(module), PyObject *const *arguments,
                               Py_ssize_t count)
{
    PyObject *handler = count == 1 || count == 3 ? arguments[0] : NULL;
    if (!handler || (handler != Py_None && !PyCapsule_IsValid(handler, HANDLER_CAPSULE))) {
        return PyErr_Format(PyExc_TypeError, "expected a NumPy memory handler, or None");
    }
    bool paused = tn_pause_collector();
    PyObject *token = count == 3 ? PyObject_CallFunctionObjArgs(arguments[1], arguments[2], NULL)
                                 : Py_NewRef(Py_None);
    PyObject *previous = token ? PyDataMem_SetHandler(handler == Py_None ? NULL : handler) : NULL;
    tn_resume_collector(paused);
    Py_XDECREF(token);
    return previous;
}

PyObject *tn_set_variable(PyObject *set, PyObject *value)
{
    bool paused = tn_pause_collector();
    PyObject *token = PyObject_CallFunctionObjArgs(set, value, NULL);
    tn_resume_collector(paused);
    Py_XDECREF(token);
    return token ? Py_NewRef(Py_None) : NULL;
}

static PyObject *set_variable(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    PyObject *set, *value;
    return PyArg_ParseTuple(arguments, "OO", &set, &value) ? tn_set_variable(set, value) : NULL;
}

bool tn_is_plain_array(PyObject *object)
{
    return PyArray_CheckExact(object);
}

bool tn_is_array_of_values(PyObject *object)
{
    return PyArray_CheckExact(object) && !PyDataType_REFCHK(PyArray_DESCR((PyArrayObject *)object));
}

PyObject *tn_base_of(PyObject *array)
{
    return PyArray_BASE((PyArrayObject *)array);
}

bool tn_can_hold_a_result(PyObject *object, Py_ssize_t size)
{
    PyArrayObject *array = (PyArrayObject *)object;
    if (!PyArray_CheckExact(object) || PyArray_NBYTES(array) < size || !PyArray_ISNUMBER(array) ||
        PyArray_BASE(array) || !PyArray_CHKFLAGS(array, NPY_ARRAY_OWNDATA | NPY_ARRAY_WRITEABLE)) {
        return false;
    }
    PyObject *handler = PyDataMem_GetHandler();
    if (!handler) {
        PyErr_Clear();
    }
    Py_XDECREF(handler);
    return handler && handler == PyArray_HANDLER(array);
}

static PyObject *leased_array(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    PyArrayObject *array;
    PyObject *lease;
    if (!PyArg_ParseTuple(arguments, "O!O", &PyArray_Type, &array, &lease)) {
        return NULL;
    }
    PyObject *dtype = (PyObject *)PyArray_DESCR(array);
    Py_IncRef(dtype); /* Python 3.11's Py_INCREF would also change an immortal object */
    PyObject *leased =
        PyArray_NewFromDescr(&PyArray_Type, (PyArray_Descr *)dtype, PyArray_NDIM(array),
                             PyArray_DIMS(array), PyArray_STRIDES(array), PyArray_DATA(array),
                             PyArray_FLAGS(array) & NPY_ARRAY_WRITEABLE, NULL);
    if (leased && PyArray_SetBaseObject((PyArrayObject *)leased, Py_NewRef(lease)) != 0) {
        Py_CLEAR(leased);
    }
    return leased;
}

static PyMethodDef functions[] = {
    {"get_numpy_handler", tn_get_numpy_handler, METH_NOARGS, NULL},
    {"set_numpy_handler", (PyCFunction)(void (*)(void))tn_set_numpy_handler, METH_FASTCALL, NULL},
    {"set_variable", set_variable, METH_VARARGS, NULL},
    {"leased_array", leased_array, METH_VARARGS, NULL},
    {0},
};

bool tn_register_numpy_hook(PyObject *module)
{
    return PyModule_AddFunctions(module, functions) == 0;
}
