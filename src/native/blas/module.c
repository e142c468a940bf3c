/* BLAS and LAPACK on buffers that Python allocated: tenure._blas, and the same over MKL in a
 * plugin. Shapes and layouts are checked here, so that no mistake above can write out of bounds. */
#include "routines.h"

#include "python/os/gil.h"

#include <string.h>

typedef struct {
    const tn_routine *routine;
    int count;
    tn_call call;
    int held; /* the operands, and then the scratch */
    Py_buffer views[TN_MAX_OPERANDS + SCRATCH_KINDS];
} job;

static tn_element element_of(const Py_buffer *view)
{
    static const char *const formats[] = {"f", "d", "Zf", "Zd", "l"};
    tn_element type = FLOAT32;
    while (type != OTHER && strcmp(view->format, formats[type]) != 0) {
        type++;
    }
    return type;
}

/* The leading dimension if the `inner` axis is contiguous, or else 0. */
static blasint leading_of(const Py_buffer *view, int inner, int outer)
{
    Py_ssize_t length = view->shape[inner], step = view->strides[outer];
    if (length > 1 && view->shape[outer] > 0 && view->strides[inner] != view->itemsize) {
        return 0;
    }
    if (view->shape[outer] <= 1) {
        return length;
    }
    return step % view->itemsize == 0 && step / view->itemsize >= length ? step / view->itemsize
                                                                         : 0;
}

static bool read_layout(const Py_buffer *view, bool either_order, tn_matrix *matrix)
{
    int down = view->ndim - 2, across = view->ndim - 1;
    blasint rows = view->shape[down], by_columns = leading_of(view, down, across);
    blasint by_rows = either_order ? leading_of(view, across, down) : 0;
    bool use_rows = by_rows && (!by_columns || rows == 1);
    *matrix = (tn_matrix){view->buf, rows, view->shape[across], use_rows ? by_rows : by_columns,
                          use_rows};
    return matrix->leading > 0;
}

/* `lengths` holds each letter's length plus one, or 0 if it is not known yet. */
static bool bind(blasint *lengths, char letter, blasint length)
{
    blasint m = lengths['m'], n = lengths['n'];
    lengths['1'] = 2;
    lengths['p'] = m < n ? m : n;
    lengths['x'] = m < n ? n : m;
    blasint *known = &lengths[(int)letter];
    *known = *known ? *known : length + 1;
    return *known == length + 1 && (length > 0 || letter == 'z');
}

/* The last operand gives the shape of the stack. The others broadcast to it. */
static bool fits_stack(const Py_buffer *view, const Py_buffer *last)
{
    int missing = last->ndim - view->ndim;
    for (int axis = 0; missing >= 0 && axis < view->ndim - 2; axis++) {
        if (view->shape[axis] != 1 && view->shape[axis] != last->shape[axis + missing]) {
            return false;
        }
    }
    return missing >= 0;
}

static bool match_signature(job *work)
{
    tn_element type = work->call.type = element_of(&work->views[0]);
    work->call.item = (size_t)work->views[0].itemsize;
    bool is_double = type == FLOAT64 || type == COMPLEX128;
    bool fits = work->routine->has_scratch ? is_double : type < INT64;
    blasint lengths[128] = {0};
    for (int i = 0; fits && i < work->count; i++) {
        const char *letters = work->routine->signature + 4 * i;
        const Py_buffer *view = &work->views[i];
        tn_matrix *matrix = &work->call.operands[i];
        tn_element wanted = letters[0] == 'R' ? FLOAT64 : letters[0] == 'I' ? INT64 : type;
        fits = element_of(view) == wanted && view->ndim >= 2 &&
               read_layout(view, letters[0] == 't', matrix) &&
               bind(lengths, letters[1], matrix->rows) &&
               bind(lengths, letters[2], matrix->columns) &&
               fits_stack(view, &work->views[work->count - 1]);
    }
    if (!fits) {
        PyErr_SetString(PyExc_ValueError, "the operands' shapes or types do not match");
    }
    return fits;
}

static bool hold(job *work, PyObject *object, int flags)
{
    bool held = object && PyObject_GetBuffer(object, &work->views[work->held], flags) == 0;
    work->held += held;
    return held;
}

static bool take_operands(job *work, PyObject *operands)
{
    work->count = (int)(strlen(work->routine->signature) + 1) / 4;
    for (int i = 0; i < work->count; i++) {
        int flags = work->routine->signature[4 * i] == 't' ? PyBUF_RECORDS_RO : PyBUF_RECORDS;
        if (!hold(work, PyTuple_GetItem(operands, i), flags)) {
            return false;
        }
    }
    return match_signature(work);
}

static bool take_scratch(job *work, PyObject *allocate)
{
    double items[2] = {0}, reals = 0;
    blasint integers = 0;
    tn_call question = work->call;
    question.sizing = true;
    question.scratch[WORK] = items;
    question.scratch[REALS] = &reals;
    question.scratch[INTEGERS] = &integers;
    (void)work->routine->run(&question); /* bad arguments will be just as bad for the next matrix */

    const blasint answers[] = {(blasint)items[0], (blasint)reals, integers};
    const Py_ssize_t widths[] = {(Py_ssize_t)work->call.item, sizeof reals, sizeof integers};
    for (int kind = 0; kind < SCRATCH_KINDS; kind++) {
        blasint count = question.counts[kind] ? question.counts[kind] : answers[kind];
        if (count > 0) {
            Py_ssize_t doubles = count * widths[kind] / (Py_ssize_t)sizeof(double);
            PyObject *buffer = PyObject_CallFunction(allocate, "n", doubles);
            bool held = hold(work, buffer, PyBUF_WRITABLE);
            Py_XDECREF(buffer);
            if (!held) {
                return false;
            }
            work->call.scratch[kind] = work->views[work->held - 1].buf;
            work->call.counts[kind] = work->views[work->held - 1].len / widths[kind];
        }
    }
    return true;
}

static void *matrix_at(const Py_buffer *view, const Py_buffer *last, Py_ssize_t number)
{
    char *data = view->buf;
    for (int axis = view->ndim - 3, own = last->ndim - 3; axis >= 0; axis--, own--) {
        data += view->shape[axis] == 1 ? 0 : number % last->shape[own] * view->strides[axis];
        number /= last->shape[own];
    }
    return data;
}

static PyObject *run_stack(job *work)
{
    const Py_buffer *last = &work->views[work->count - 1];
    Py_ssize_t matrices = 1, number = 0;
    for (int axis = 0; axis < last->ndim - 2; axis++) {
        matrices *= last->shape[axis];
    }
    int64_t info = 0;
    PyThreadState *thread = PyEval_SaveThread();
    for (; number < matrices && !info; number++) {
        for (int i = 0; i < work->count; i++) {
            work->call.operands[i].data = matrix_at(&work->views[i], last, number);
        }
        info = work->routine->run(&work->call);
    }
    PyEval_RestoreThread(thread);
    return info ? Py_BuildValue("nL", number - 1, (long long)info) : Py_NewRef(Py_None);
}

static const tn_routine *find(const tn_routine *routine, const char *name)
{
    while (routine->name && strcmp(routine->name, name) != 0) {
        routine++;
    }
    return routine->name ? routine : NULL;
}

/* The arguments are those of Blas.run, in src/tenure/_backends/blas/table.py. */
static PyObject *run(PyObject *Py_UNUSED(module), PyObject *const *args, Py_ssize_t count)
{
    if (count != 5) {
        return PyErr_Format(PyExc_TypeError, "run takes 5 arguments, not %zd", count);
    }
    PyObject *operands = args[1], *allocate = args[4];
    const char *name = PyUnicode_AsUTF8AndSize(args[0], NULL);
    const char *option = name ? PyUnicode_AsUTF8AndSize(args[2], NULL) : NULL;
    job work = {.call.number = option ? PyFloat_AsDouble(args[3]) : 0};
    if (PyErr_Occurred()) {
        return NULL;
    }
    work.call.option = option[0];
    if (!(work.routine = find(tn_products, name)) &&
        !(work.routine = find(tn_decompositions, name))) {
        return PyErr_Format(PyExc_ValueError, "there is no routine %s", name);
    }
    bool ready = take_operands(&work, operands) &&
                 (!work.routine->has_scratch || take_scratch(&work, allocate));
    PyObject *result = ready ? run_stack(&work) : NULL;
    while (work.held > 0) {
        PyBuffer_Release(&work.views[--work.held]);
    }
    return result;
}

static PyObject *config(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused))
{
    return tn_describe_vendor();
}

static PyMethodDef functions[] = {
    {"run", (PyCFunction)(void (*)(void))run, METH_FASTCALL, NULL},
    {"config", config, METH_NOARGS, NULL},
    {0},
};

static PyModuleDef definition = {
    PyModuleDef_HEAD_INIT,
    .m_name = TN_MODULE,
    .m_size = -1,
    .m_methods = functions,
};

PyMODINIT_FUNC PyInit__blas(void)
{
    return tn_bind_vendor() ? tn_create_module(&definition) : NULL;
}
