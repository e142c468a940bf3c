/* tenure._strips, which src/tenure/_strips.pyi documents. It trusts _fusion/kernel.py to give each
 * loop values of its own dtypes, and arrays that are aligned and that broadcast to the shape. */
#include "stand_in.h"
#include "team.h"

#include "python/os/gil.h"

#include <fenv.h>

static int item_at(PyObject *tuple, Py_ssize_t index)
{
    return (int)PyLong_AsLong(PyTuple_GetItem(tuple, index));
}

/* Fills in each array's strides, broadcast to the shape and with the axes in `order`. */
static void read_values(tn_kernel *kernel, PyObject *values, PyObject *order, ptrdiff_t *strides)
{
    int axes = kernel->grid.axes;
    for (int i = 0; i < kernel->value_count; i++, strides += axes) {
        PyObject *value = PyList_GetItem(values, i);
        PyArrayObject *array = PyArray_Check(value) ? (PyArrayObject *)value : NULL;
        PyArray_Descr *dtype = array ? PyArray_DESCR(array) : (PyArray_Descr *)value;
        kernel->values[i] = (tn_value){.data = array ? PyArray_BYTES(array) : NULL,
                                       .strides = strides,
                                       .dtype = dtype,
                                       .size = (size_t)PyDataType_ELSIZE(dtype),
                                       .buffer = TN_NO_BUFFER};
        for (int axis = 0; array && axis < axes; axis++) {
            int own = item_at(order, axis) - axes + PyArray_NDIM(array);
            strides[axis] =
                own >= 0 && PyArray_DIM(array, own) > 1 ? PyArray_STRIDE(array, own) : 0;
        }
    }
}

static bool read_step(tn_step *step, PyObject *tuple)
{
    PyObject *loop = PyTuple_GetItem(tuple, 1);
    *step = (tn_step){.kind = item_at(tuple, 0),
                      .inputs = item_at(tuple, 2),
                      .count = (int)PyTuple_Size(tuple) - 3};
    for (int i = 0; i < step->count; i++) {
        step->operands[i] = item_at(tuple, 3 + i);
    }
    if (step->kind == TN_UFUNC || step->kind == TN_REDUCE) {
        step->loop = PyCapsule_GetPointer(loop, TN_LOOP_CAPSULE);
    }
    return !PyErr_Occurred();
}

/* The first axis of a reduction's accumulator is that of its parts. Returns their number. */
static size_t read_reduction(tn_kernel *kernel, PyObject *values)
{
    const tn_step *last = &kernel->steps[kernel->step_count - 1];
    if (last->kind != TN_REDUCE) {
        return 1;
    }
    for (int axis = 0; axis < kernel->grid.axes; axis++) {
        kernel->grid.reduced[axis] = kernel->values[last->operands[1]].strides[axis] == 0;
    }
    PyArrayObject *accumulator = (PyArrayObject *)PyList_GetItem(values, last->operands[1]);
    kernel->part_stride = PyArray_STRIDE(accumulator, 0);
    return (size_t)PyArray_DIM(accumulator, 0);
}

static PyObject *list_flags(const int *flags, int count)
{
    PyObject *list = PyList_New(count);
    for (int i = 0; list && i < count; i++) {
        long raised = (flags[i] & FE_DIVBYZERO ? NPY_FPE_DIVIDEBYZERO : 0) |
                      (flags[i] & FE_OVERFLOW ? NPY_FPE_OVERFLOW : 0) |
                      (flags[i] & FE_UNDERFLOW ? NPY_FPE_UNDERFLOW : 0) |
                      (flags[i] & FE_INVALID ? NPY_FPE_INVALID : 0);
        (void)PyList_SetItem(list, i, PyLong_FromLong(raised)); /* a small int is never new */
    }
    return list;
}

static PyObject *run(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    PyObject *shape, *order, *values, *steps, *result = NULL;
    Py_ssize_t strip_items, threads;
    if (!PyArg_ParseTuple(arguments, "O!O!O!O!nn", &PyTuple_Type, &shape, &PyTuple_Type, &order,
                          &PyList_Type, &values, &PyList_Type, &steps, &strip_items, &threads)) {
        return NULL;
    }
    tn_kernel kernel = {.grid.axes = (int)PyTuple_Size(shape),
                        .value_count = (int)PyList_Size(values),
                        .step_count = (int)PyList_Size(steps)};
    size_t axes = (size_t)kernel.grid.axes, value_count = (size_t)kernel.value_count;
    for (size_t axis = 0; axis < axes; axis++) {
        PyObject *length = PyTuple_GetItem(shape, item_at(order, (Py_ssize_t)axis));
        kernel.grid.shape[axis] = PyLong_AsSsize_t(length);
    }
    ptrdiff_t *strides = PyMem_Calloc(value_count * axes, sizeof *strides);
    int *flags = PyMem_Calloc((size_t)kernel.step_count, sizeof *flags);
    kernel.values = PyMem_Calloc(value_count, sizeof *kernel.values);
    kernel.steps = PyMem_Calloc((size_t)kernel.step_count, sizeof *kernel.steps);
    bool is_read = (strides && flags && kernel.values && kernel.steps) || PyErr_NoMemory();
    for (int i = 0; is_read && i < kernel.step_count; i++) {
        is_read = read_step(&kernel.steps[i], PyList_GetItem(steps, i));
    }
    for (int i = 0; is_read && i < kernel.value_count; i++) {
        PyObject *value = PyList_GetItem(values, i);
        is_read = PyArray_Check(value) || PyArray_DescrCheck(value) ||
                  PyErr_Format(PyExc_SystemError, "a fused step would read %R", value);
    }
    if (is_read) {
        read_values(&kernel, values, order, strides);
        tn_grid_join_axes(&kernel.grid, strides, value_count, axes);
        tn_kernel_plan(&kernel, strip_items, read_reduction(&kernel, values));
        if (tn_team_run(&kernel, (size_t)threads, flags)) {
            result = list_flags(flags, kernel.step_count);
        }
    }
    PyMem_Free(kernel.steps);
    PyMem_Free(kernel.values);
    PyMem_Free(flags);
    PyMem_Free(strides);
    return result;
}

static PyObject *can_run(PyObject *Py_UNUSED(module), PyObject *capsule)
{
    bool is_known = PyCapsule_IsValid(capsule, TN_LOOP_CAPSULE);
    const tn_loop *loop = is_known ? PyCapsule_GetPointer(capsule, TN_LOOP_CAPSULE) : NULL;
    return PyBool_FromLong(loop && loop->run && !loop->needs_gil);
}

static PyObject *report(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    const char *name;
    int flags;
    if (!PyArg_ParseTuple(arguments, "si", &name, &flags) ||
        PyUFunc_GiveFloatingpointErrors(name, flags) != 0) {
        return NULL;
    }
    Py_RETURN_NONE;
}

static PyMethodDef functions[] = {
    {"run", run, METH_VARARGS, NULL},
    {"can_run", can_run, METH_O, NULL},
    {"report", report, METH_VARARGS, NULL},
    {0},
};

static PyModuleDef definition = {
    PyModuleDef_HEAD_INIT,
    .m_name = "tenure._strips",
    .m_size = -1,
    .m_methods = functions,
};

PyMODINIT_FUNC PyInit__strips(void)
{
    if (PyArray_ImportNumPyAPI() != 0 || PyUFunc_ImportUFuncAPI() != 0) {
        return NULL;
    }
    PyObject *module = tn_create_module(&definition);
    if (module && (!tn_register_stand_ins(module) ||
                   PyModule_AddIntConstant(module, "UFUNC", TN_UFUNC) != 0 ||
                   PyModule_AddIntConstant(module, "CAST", TN_CAST) != 0 ||
                   PyModule_AddIntConstant(module, "WHERE", TN_WHERE) != 0 ||
                   PyModule_AddIntConstant(module, "REDUCE", TN_REDUCE) != 0 ||
                   PyModule_AddIntConstant(module, "MAX_OPERANDS", TN_MAX_OPERANDS) != 0)) {
        Py_CLEAR(module);
    }
    return module;
}
