#include "hook.h"

#include "pressure.h"

#define NPY_NO_DEPRECATED_API NPY_2_0_API_VERSION
#define NPY_TARGET_VERSION NPY_2_0_API_VERSION
#include <numpy/arrayobject.h>

#define HANDLER_CAPSULE "mem_handler"

static void *hook_malloc(void *account, size_t size)
{
    return (void *)tn_allocate_or_collect(tn_allocate, account, size, false);
}

static void *hook_calloc(void *account, size_t count, size_t width)
{
    size_t size;
    if (__builtin_mul_overflow(count, width, &size)) {
        return NULL;
    }
    return (void *)tn_allocate_or_collect(tn_allocate, account, size, true);
}

/* Never collects garbage: NumPy calls this without the GIL, and with an array half-changed. */
static void *hook_realloc(void *account, void *data, size_t size)
{
    tn_refusal why;
    uintptr_t address = data ? tn_reallocate(account, (uintptr_t)data, size, &why)
                             : tn_allocate(account, size, false, &why);
    if (!address) {
        tn_remember_refusal(&why);
    }
    return (void *)address;
}

/* NumPy's size can be wrong; the block knows its own. */
static void hook_free(void *account, void *data, size_t Py_UNUSED(size))
{
    if (data) {
        tn_free(account, (uintptr_t)data);
    }
}

static void destroy_handler(PyObject *capsule)
{
    PyDataMem_Handler *handler = PyCapsule_GetPointer(capsule, HANDLER_CAPSULE);
    tn_account_release(handler->allocator.ctx);
    PyMem_Free(handler);
}

int tn_hook_init(void)
{
    return PyArray_ImportNumPyAPI();
}

PyObject *tn_hook_handler(tn_account *account)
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
    tn_account_retain(account);
    return capsule;
}

PyObject *tn_hook_set_handler(PyObject *Py_UNUSED(module), PyObject *handler)
{
    if (!PyCapsule_IsValid(handler, HANDLER_CAPSULE)) {
        PyErr_SetString(PyExc_TypeError, "expected a NumPy memory handler");
        return NULL;
    }
    return PyDataMem_SetHandler(handler);
}
