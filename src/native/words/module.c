/* tenure._words, which src/tenure/_words.pyi documents. Every length comes from a buffer. */
#include <Python.h>

#include "words.h"

#include "python/os/gil.h"

static void release(Py_buffer *views, int count)
{
    while (count > 0) {
        PyBuffer_Release(&views[--count]);
    }
}

static tn_bytes bytes_of(const Py_buffer *view)
{
    return (tn_bytes){view->buf, (size_t)view->len};
}

static size_t minimum(size_t a, size_t b)
{
    return a < b ? a : b;
}

static PyObject *parse(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    Py_buffer views[4];
    int binary, is_last;
    unsigned dimensions;
    if (!PyArg_ParseTuple(arguments, "y*ppIw*w*w*", &views[0], &binary, &is_last, &dimensions,
                          &views[1], &views[2], &views[3])) {
        return NULL;
    }
    size_t fit = dimensions ? (size_t)views[1].len / sizeof(float) / dimensions : 0;
    tn_parse state = {.input = bytes_of(&views[0]),
                      .is_last = is_last,
                      .dimensions = dimensions,
                      .max_rows = minimum(fit, (size_t)views[2].len / sizeof(tn_entry)),
                      .values = views[1].buf,
                      .entries = views[2].buf,
                      .words = bytes_of(&views[3])};
    PyThreadState *thread = PyEval_SaveThread();
    tn_problem problem = binary ? tn_parse_binary(&state) : tn_parse_text(&state);
    PyEval_RestoreThread(thread);
    release(views, 4);
    return Py_BuildValue("kkkkik", state.consumed, state.lines, state.rows, state.word_bytes,
                         (int)problem, state.field);
}

/* From the slots, the entries and the words. */
static tn_index index_of(const Py_buffer *views, uint64_t seed)
{
    return (tn_index){views[0].buf,        (size_t)views[0].len / sizeof(uint32_t),
                      views[1].buf,        (size_t)views[1].len / sizeof(tn_entry),
                      bytes_of(&views[2]), seed};
}

static PyObject *index_words(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    Py_buffer views[4];
    unsigned long seed;
    if (!PyArg_ParseTuple(arguments, "w*w*y*kw*", &views[0], &views[1], &views[2], &seed,
                          &views[3])) {
        return NULL;
    }
    tn_index index = index_of(views, seed);
    tn_entry dropped = {0};
    size_t row_size = index.rows ? (size_t)views[3].len / index.rows : 0;
    PyThreadState *thread = PyEval_SaveThread();
    size_t kept = tn_index_words(&index, views[3].buf, row_size, &dropped);
    PyEval_RestoreThread(thread);
    release(views, 4);
    return Py_BuildValue("kkI", kept, dropped.start, dropped.length);
}

static PyObject *find(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    Py_buffer views[4];
    unsigned long seed;
    if (!PyArg_ParseTuple(arguments, "y*y*y*ky*", &views[0], &views[1], &views[2], &seed,
                          &views[3])) {
        return NULL;
    }
    tn_index index = index_of(views, seed);
    size_t found = tn_find_word(&index, bytes_of(&views[3]));
    release(views, 4);
    return found ? PyLong_FromSize_t(found - 1) : Py_NewRef(Py_None);
}

static PyMethodDef functions[] = {
    {"parse", parse, METH_VARARGS, NULL},
    {"index", index_words, METH_VARARGS, NULL},
    {"find", find, METH_VARARGS, NULL},
    {0},
};

static PyModuleDef definition = {
    PyModuleDef_HEAD_INIT,
    .m_name = "tenure._words",
    .m_size = -1,
    .m_methods = functions,
};

PyMODINIT_FUNC PyInit__words(void)
{
    PyObject *module = tn_start_parser() ? tn_create_module(&definition) : PyErr_NoMemory();
    if (module && PyModule_AddIntConstant(module, "LONGEST_WORD", TN_LONGEST_WORD) != 0) {
        Py_CLEAR(module);
    }
    return module;
}
