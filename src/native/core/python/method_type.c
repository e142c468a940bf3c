/* _array/handles.py defines what each method does. This file adds a fast path for the commonest
 * calls, because on a small array each call into Python costs as much as the arithmetic. */
#include "python/method_type.h"

#include "python/contexts/stack.h"
#include "python/handle_type.h"
#include "python/numpy_hook.h"
#include "python/os/gil.h"
#include "python/pressure.h"
#include "python/temporaries.h"
#include "python/types.h"

#include <structmember.h>

typedef enum { FORWARD, REFLECTED, IN_PLACE } order;

typedef struct {
    PyObject_HEAD
    PyObject *plan, *operation;
    PyObject *reuse; /* NULL unless it can write over a temporary */
    PyObject *dict;  /* for a name, a docstring and a signature */
    order order;
} Method;

static PyTypeObject *method_type;
static PyObject *outside_handler, *failed, *wrap, *bind, *memory;
static atomic_bool always_wrap;

static PyObject *set_method_hooks(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    if (!PyArg_ParseTuple(arguments, "OOO", &outside_handler, &failed, &wrap)) {
        return NULL;
    }
    Py_INCREF(arguments); /* the tuple keeps them alive for ever */
    Py_RETURN_NONE;
}

static PyObject *set_always_wrap(PyObject *Py_UNUSED(module), PyObject *value)
{
    always_wrap = value == Py_True;
    Py_RETURN_NONE;
}

/* Mirrors the `managed` decorator. Returns the NumPy handler to restore afterwards, or None. */
static PyObject *use_ledger(const tn_context *context)
{
    return context && !context->suspends
               ? Py_NewRef(Py_None)
               : tn_set_numpy_handler(NULL, context ? &context->handler : &outside_handler, 1);
}

/* The fast path of the `wrap` hook. */
static PyObject *wrap_like(PyObject *handle, const tn_context *context, PyObject *raw)
{
    if (always_wrap || !tn_is_array_of_values(raw)) {
        return PyObject_CallFunctionObjArgs(wrap, raw, NULL);
    }
    PyObject *list = context && context->handle_list ? context->handle_list : Py_None;
    PyObject *parts[] = {(PyObject *)Py_TYPE(handle), raw, list};
    return tn_new_handle(NULL, parts, 3);
}

static PyObject *make_method(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    PyObject *plan, *operation, *reuse = NULL;
    int order;
    Method *self = PyArg_ParseTuple(arguments, "OOi|O", &plan, &operation, &order, &reuse)
                       ? PyObject_New(Method, method_type)
                       : NULL;
    if (self) {
        self->plan = Py_NewRef(plan);
        self->operation = Py_NewRef(operation);
        self->reuse = Py_XNewRef(reuse);
        self->dict = NULL;
        self->order = order;
        tn_make_immortal((PyObject *)self); /* its class lasts as long as the process */
    }
    return (PyObject *)self;
}

/* Returns a new reference to what NumPy should get for an operand, or NULL if the operand needs the
 * slow path. */
static PyObject *plain(PyObject *operand)
{
    PyObject *data = tn_data_of(operand);
    bool simple =
        PyFloat_CheckExact(operand) || PyLong_CheckExact(operand) || PySlice_Check(operand);
    data = data ? data : Py_NewRef(operand);
    if (!simple && !tn_is_plain_array(data)) {
        Py_CLEAR(data);
    }
    return data;
}

/* The fast path. Returns false if the call must go through `plan`. */
static bool call_directly(const Method *self, const tn_context *context, PyObject *arguments,
                          PyObject **result)
{
    PyObject *function = self->operation;
    Py_ssize_t first = function == Py_Ellipsis ? 3 : 0, count = PyTuple_Size(arguments) - first;
    if (function == Py_None || count < 1 || count > 2) {
        return false;
    }
    if (function == Py_Ellipsis) { /* self, the ufunc, the name of its method, its inputs */
        PyObject *name = PyTuple_GetItem(arguments, 2);
        if (!PyUnicode_Check(name) || PyUnicode_CompareWithASCIIString(name, "__call__") != 0) {
            return false;
        }
        function = PyTuple_GetItem(arguments, 1);
    }
    bool swap = self->order == REFLECTED && count == 2;
    PyObject *left = plain(PyTuple_GetItem(arguments, first + swap));
    PyObject *right = count == 2 ? plain(PyTuple_GetItem(arguments, first + !swap)) : NULL;
    bool direct = left && (right || count == 1);
    if (direct) {
        PyObject *raw = PyObject_CallFunctionObjArgs(function, left, right, NULL);
        PyObject *handle = PyTuple_GetItem(arguments, 0);
        bool updated = self->order == IN_PLACE && raw == left;
        *result = updated ? Py_NewRef(handle) : raw ? wrap_like(handle, context, raw) : NULL;
        Py_XDECREF(raw);
    }
    Py_XDECREF(left);
    Py_XDECREF(right);
    return direct;
}

/* Returns false if no operand is a temporary that can hold the result. */
static bool call_over_temporary(const Method *self, const tn_context *context, PyObject *arguments,
                                PyObject **result)
{
    Py_ssize_t count = self->reuse ? PyTuple_Size(arguments) : 0;
    if (count < 1 || count > 2) {
        return false;
    }
    bool swap = self->order == REFLECTED && count == 2;
    PyObject *operands[] = {PyTuple_GetItem(arguments, swap),
                            count == 2 ? PyTuple_GetItem(arguments, !swap) : NULL};
    for (int chosen = 0; chosen < count; chosen++) {
        PyFrameObject *frame = tn_may_be_temporary(operands[chosen]) ? PyEval_GetFrame() : NULL;
        unsigned long variables = frame ? tn_variables_of(frame) : 0;
        if (!variables) {
            continue;
        }
        PyObject *call =
            PyObject_CallFunction(self->reuse, count == 2 ? "OOkiOO" : "OOkiO", self->operation,
                                  frame, variables, chosen, operands[0], operands[1]);
        if (call == Py_None) {
            Py_DECREF(call);
            continue;
        }
        PyObject *function, *values;
        PyObject *raw = call && PyArg_ParseTuple(call, "OO!", &function, &PyTuple_Type, &values)
                            ? PyObject_Call(function, values, NULL)
                            : NULL;
        *result = raw ? wrap_like(operands[chosen], context, raw) : NULL;
        Py_XDECREF(raw);
        Py_XDECREF(call);
        return true;
    }
    return false;
}

static PyObject *call_by_plan(const Method *self, PyObject *arguments, PyObject *keywords)
{
    PyObject *plan = PyObject_Call(self->plan, arguments, keywords), *function, *finish;
    PyObject *raw = plan && PyArg_ParseTuple(plan, "OO!O!O", &function, &PyTuple_Type, &arguments,
                                             &PyDict_Type, &keywords, &finish)
                        ? PyObject_Call(function, arguments, keywords)
                        : NULL;
    PyObject *result = raw ? PyObject_CallFunctionObjArgs(finish, raw, NULL) : NULL;
    Py_XDECREF(raw);
    Py_XDECREF(plan);
    return result;
}

/* Returns a new reference to what identifies the memory of a handle's data, or NULL. */
static PyObject *owner_of(PyObject *data)
{
    if (tn_is_plain_array(data)) {
        PyObject *base = tn_base_of(data);
        return Py_NewRef(base && tn_is_plain_array(base) ? base : data);
    }
    PyObject *owner = PyObject_GetAttr(data, memory); /* see StridedData */
    if (!owner) {
        PyErr_Clear();
    }
    return owner;
}

/* Tells each new view in a result where it came from, for `Array.base`. Returns false with an
 * exception set. */
static bool link_views(PyObject *result, PyObject *source)
{
    if (!Py_IS_TYPE(result, Py_TYPE(source))) {
        bool is_list = PyList_CheckExact(result), linked = true;
        Py_ssize_t count = is_list || PyTuple_CheckExact(result) ? PyObject_Size(result) : 0;
        for (Py_ssize_t each = 0; linked && Py_REFCNT(result) == 1 && each < count; each++) {
            PyObject *item = (is_list ? PyList_GetItem : PyTuple_GetItem)(result, each);
            linked = !Py_IS_TYPE(item, Py_TYPE(source)) || link_views(item, source);
        }
        return linked;
    }
    PyObject *data = Py_REFCNT(result) == 1 ? tn_data_of(result) : NULL;
    if (!data || (tn_is_plain_array(data) && !tn_base_of(data) && Py_REFCNT(data) == 2)) {
        Py_XDECREF(data); /* the usual case: nothing else uses this memory */
        return true;
    }
    PyObject *source_data = tn_data_of(source), *owner = owner_of(data);
    PyObject *source_owner = source_data ? owner_of(source_data) : NULL;
    bool linked = !owner || owner != source_owner || tn_set_origin(result, source);
    Py_XDECREF(source_owner);
    Py_XDECREF(owner);
    Py_XDECREF(source_data);
    Py_DECREF(data);
    return linked;
}

/* Calls the `failed` hook. The pending exception stays set, unless the hook raises another. */
static void report_failure(size_t failures)
{
    PyObject *type, *value, *traceback;
    PyErr_Fetch(&type, &value, &traceback);
    PyErr_NormalizeException(&type, &value, &traceback);
    if (traceback) {
        PyException_SetTraceback(value, traceback);
    }
    PyObject *outcome = PyObject_CallFunction(failed, "Ok", value, failures);
    if (outcome) {
        Py_DECREF(outcome);
        PyErr_Restore(type, value, traceback);
    } else {
        Py_XDECREF(type);
        Py_XDECREF(value);
        Py_XDECREF(traceback);
    }
}

static void restore_handler(PyObject *handler)
{
    PyObject *type, *value, *traceback;
    PyErr_Fetch(&type, &value, &traceback);
    Py_XDECREF(tn_set_numpy_handler(NULL, &handler, 1)); /* on failure, Tenure's stays set */
    PyErr_Restore(type, value, traceback);
}

static PyObject *method_call(PyObject *object, PyObject *arguments, PyObject *keywords)
{
    const Method *self = (Method *)object;
    size_t failures = tn_failures;
    tn_context *context;
    PyObject *previous = tn_current_context(&context) ? use_ledger(context) : NULL, *result = NULL;
    if (!previous) {
        Py_XDECREF((PyObject *)context);
        return NULL;
    }
    bool positional = !keywords || !PyDict_Size(keywords);
    bool reused = positional && call_over_temporary(self, context, arguments, &result);
    if (!reused && !(positional && call_directly(self, context, arguments, &result))) {
        result = call_by_plan(self, arguments, keywords);
    }
    if (result && !reused && PyTuple_Size(arguments) &&
        !link_views(result, PyTuple_GetItem(arguments, 0))) {
        Py_CLEAR(result);
    }
    if (previous != Py_None) {
        restore_handler(previous);
    }
    Py_DECREF(previous);
    Py_XDECREF((PyObject *)context);
    if (!result) {
        report_failure(failures);
    }
    return result;
}

static PyObject *method_get(PyObject *self, PyObject *instance, PyObject *Py_UNUSED(owner))
{
    return instance ? PyObject_CallFunctionObjArgs(bind, self, instance, NULL) : Py_NewRef(self);
}

static void method_dealloc(PyObject *self)
{
    Py_DECREF(((Method *)self)->plan);
    Py_DECREF(((Method *)self)->operation);
    Py_XDECREF(((Method *)self)->reuse);
    Py_XDECREF(((Method *)self)->dict);
    tn_free_object(self);
}

/* A method of the table is pickled by its name, as a function is. */
static PyObject *method_reduce(PyObject *self, PyObject *Py_UNUSED(unused))
{
    return PyObject_GetAttrString(self, "__qualname__");
}

static PyMethodDef methods[] = {
    {"__reduce__", method_reduce, METH_NOARGS, NULL},
    {0},
};

static PyMemberDef fields[] = {
    {"__dictoffset__", T_PYSSIZET, offsetof(Method, dict), READONLY, NULL},
    {0},
};

static PyGetSetDef properties[] = {
    {.name = "__dict__", .get = PyObject_GenericGetDict},
    {0},
};

static PyType_Slot type_slots[] = {
    {Py_tp_dealloc, method_dealloc},
    {Py_tp_call, method_call},
    {Py_tp_descr_get, method_get},
    {Py_tp_methods, methods},
    {Py_tp_members, fields},
    {Py_tp_getset, properties},
    {0},
};

static PyMethodDef functions[] = {
    {"set_method_hooks", set_method_hooks, METH_VARARGS, NULL},
    {"set_always_wrap", set_always_wrap, METH_O, NULL},
    {"make_method", make_method, METH_VARARGS, NULL},
    {0},
};

bool tn_register_methods(PyObject *module)
{
    PyObject *types = PyImport_ImportModule("types");
    bind = types ? PyObject_GetAttrString(types, "MethodType") : NULL;
    Py_XDECREF(types);
    unsigned flags = Py_TPFLAGS_DISALLOW_INSTANTIATION | Py_TPFLAGS_METHOD_DESCRIPTOR;
    return bind && (memory = PyUnicode_InternFromString("memory")) &&
           (method_type = tn_add_type_with(module, "tenure._core.Method", sizeof(Method),
                                           type_slots, flags)) &&
           PyModule_AddFunctions(module, functions) == 0;
}
