/* The fast path for CuPy's allocations on the default stream. It is in C because each call into
 * Python costs a tenth of cupy.empty. Every other request goes to the allocator in Python. */
#include "python/cupy_hook.h"

#include "python/account_type.h"
#include "python/contexts/stack.h"

/* The arguments of make_cupy_hook. */
enum { CUDA, RUNTIME, GPUS, SLOW_PATH, FINISH, PARTS };
#define PART(index) PyTuple_GetItem(parts, index)

#define NAMES(X)                                                                                   \
    X(_lost);                                                                                      \
    X(deferred_frees);                                                                             \
    X(getDevice);                                                                                  \
    X(get_current_stream);                                                                         \
    X(ptr);                                                                                        \
    X(UnownedMemory);                                                                              \
    X(MemoryPointer)

static struct {
#define DECLARE(text) PyObject *text
    NAMES(DECLARE);
} name;

static PyObject *zero;

/* Once an exception is set, each of these returns NULL or false, so a caller checks only once. */

static PyObject *get(PyObject *object, PyObject *attribute)
{
    return PyErr_Occurred() ? NULL : PyObject_GetAttr(object, attribute);
}

/* Returns a borrowed reference from a module's dictionary, which is faster than getattr. No thread
 * replaces CuPy's own classes and functions. */
static PyObject *member(PyObject *names, PyObject *key)
{
    PyObject *found = PyErr_Occurred() ? NULL : PyDict_GetItemWithError(names, key);
    if (!found && !PyErr_Occurred()) {
        PyErr_SetObject(PyExc_AttributeError, key);
    }
    return found;
}

/* The caller must have a variable named `function`. */
#define CALL(names, key, ...)                                                                      \
    ((function = member(PART(names), name.key))                                                    \
         ? PyObject_CallFunctionObjArgs(function, __VA_ARGS__)                                     \
         : NULL)

static bool is_true(PyObject *object, PyObject *attribute)
{
    PyObject *value = get(object, attribute);
    bool found = value && PyObject_IsTrue(value) > 0;
    Py_XDECREF(value);
    return found;
}

static bool is_on_default_stream(PyObject *parts, PyObject *ordinal)
{
    PyObject *function, *stream = CALL(CUDA, get_current_stream, ordinal, NULL);
    bool found = stream && !is_true(stream, name.ptr) && !PyErr_Occurred();
    Py_XDECREF(stream);
    return found;
}

static PyObject *serve(PyObject *parts, PyObject *gpu, PyObject *ordinal, PyObject *account,
                       PyObject *size)
{
    size_t bytes = PyLong_AsSize_t(size);
    if (PyErr_Occurred()) {
        return NULL;
    }
    tn_buffer *buffer = tn_new_buffer(tn_account_of(account), bytes, NULL, 0);
    PyObject *function, *pointer, *owner = (PyObject *)buffer;
    if (!buffer || buffer->pool_stream) {
        if (!buffer && !PyErr_ExceptionMatches(PyExc_MemoryError)) {
            return NULL;
        }
        PyErr_Clear();
        pointer =
            PyObject_CallFunctionObjArgs(PART(FINISH), gpu, size, owner ? owner : Py_None, NULL);
    } else {
        PyObject *address = PyLong_FromSize_t(buffer->address);
        PyObject *memory = CALL(CUDA, UnownedMemory, address, size, owner, ordinal, NULL);
        pointer = CALL(CUDA, MemoryPointer, memory, zero, NULL);
        Py_XDECREF(memory);
        Py_XDECREF(address);
    }
    Py_XDECREF(owner);
    return pointer;
}

static PyObject *allocate(PyObject *parts, PyObject *number)
{
    PyObject *function, *pointer = NULL,
                        *size = PyNumber_Index(number); /* it may be a NumPy integer */
    if (!size) {
        return NULL;
    }
    PyObject *ordinal = PyDict_Size(PART(GPUS)) ? CALL(RUNTIME, getDevice, NULL) : NULL;
    PyObject *gpu = ordinal ? Py_XNewRef(PyDict_GetItemWithError(PART(GPUS), ordinal)) : NULL;
    PyObject *account = gpu && tn_is_managed() > 0 ? tn_current_account(NULL, gpu) : NULL;
    if (account && !is_true(gpu, name._lost) && !is_true(gpu, name.deferred_frees) &&
        is_on_default_stream(parts, ordinal)) {
        pointer = serve(parts, gpu, ordinal, account, size);
    } else if (!PyErr_Occurred()) {
        pointer = PyObject_CallFunctionObjArgs(PART(SLOW_PATH), size, NULL);
    }
    Py_XDECREF(account);
    Py_XDECREF(gpu);
    Py_XDECREF(ordinal);
    Py_DECREF(size);
    return pointer;
}

static PyObject *make_cupy_hook(PyObject *Py_UNUSED(module), PyObject *parts)
{
    static PyMethodDef definition = {"allocate", allocate, METH_O, NULL};
    if (PyTuple_Size(parts) != PARTS || !PyDict_Check(PART(GPUS))) {
        return PyErr_Format(PyExc_TypeError, "these are not the parts of CuPy's hook");
    }
    return PyCFunction_New(&definition, parts);
}

static PyMethodDef functions[] = {
    {"make_cupy_hook", make_cupy_hook, METH_VARARGS, NULL},
    {0},
};

bool tn_register_cupy_hook(PyObject *module)
{
#define INTERN(text)                                                                               \
    if (!(name.text = PyUnicode_InternFromString(#text))) {                                        \
        return false;                                                                              \
    }
    NAMES(INTERN);
    return (zero = PyLong_FromLong(0)) && PyModule_AddFunctions(module, functions) == 0;
}
