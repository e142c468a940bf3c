#include "caller.h"

#include "sites.h"

#include <stdbool.h>

/* Turning an instruction into its line reads the whole function's table, so the answers are kept.
 * Holding the code object stops another from taking its address. */
#define CACHE_BITS 9

typedef struct {
    PyObject *code;
    long instruction;
    PyObject *line;
    uint16_t site;
    bool in_library;
} position;

static position cache[1 << CACHE_BITS];
static PyObject *library_files, *sites_by_line, *f_lasti, *f_back;

PyObject *tn_set_library_files(PyObject *Py_UNUSED(module), PyObject *prefixes)
{
    if (!library_files && (f_lasti = PyUnicode_InternFromString("f_lasti")) &&
        (f_back = PyUnicode_InternFromString("f_back")) && (sites_by_line = PyDict_New())) {
        library_files = Py_NewRef(prefixes);
    }
    return library_files ? Py_NewRef(Py_None) : NULL;
}

static bool describe(PyFrameObject *frame, position *at)
{
    PyObject *file = PyObject_GetAttrString(at->code, "co_filename");
    PyObject *match = file ? PyObject_CallMethod(file, "startswith", "(O)", library_files) : NULL;
    at->in_library = match == Py_True;
    at->line = match ? PyUnicode_FromFormat("%U:%d", file, PyFrame_GetLineNumber(frame)) : NULL;
    Py_XDECREF(match);
    Py_XDECREF(file);
    return at->line != NULL;
}

static position *slot_of(const PyObject *code, long instruction)
{
    uint64_t key = (uintptr_t)code + (uint64_t)instruction;
    return &cache[key * UINT64_C(0x9E3779B97F4A7C15) >> (64 - CACHE_BITS)];
}

/* The result lasts until the next call. NULL on an exception. */
static position *position_of(PyFrameObject *frame)
{
    PyObject *number = PyObject_GetAttr((PyObject *)frame, f_lasti);
    if (!number) {
        return NULL;
    }
    position new = {(PyObject *)PyFrame_GetCode(frame), PyLong_AsLong(number), NULL, 0, false};
    Py_DECREF(number);
    position *slot = slot_of(new.code, new.instruction);
    /* A loop, since dropping the old code object can run a callback that comes back here. */
    while (slot->code != new.code || slot->instruction != new.instruction) {
        if (!describe(frame, &new)) {
            slot = NULL;
            break;
        }
        position old = *slot;
        *slot = new;
        Py_INCREF(new.code);
        Py_XDECREF(old.line);
        Py_XDECREF(old.code);
    }
    Py_DECREF(new.code);
    return slot;
}

/* The innermost frame that is the user's, or else the outermost. NULL on an exception, or if no
 * Python code is running. */
static position *calling_position(void)
{
    PyObject *frame = library_files ? Py_XNewRef((PyObject *)PyEval_GetFrame()) : NULL;
    position *at = NULL;
    while (frame && frame != Py_None) {
        at = position_of((PyFrameObject *)frame);
        PyObject *outer = at && at->in_library ? PyObject_GetAttr(frame, f_back) : NULL;
        Py_DECREF(frame);
        frame = outer;
    }
    Py_XDECREF(frame);
    return PyErr_Occurred() ? NULL : at;
}

PyObject *tn_calling_line(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused))
{
    const position *at = calling_position();
    return at ? Py_NewRef(at->line) : PyErr_Occurred() ? NULL : PyUnicode_FromString("unknown:0");
}

static uint16_t site_of(PyObject *line)
{
    PyObject *known = PyDict_GetItem(sites_by_line, line);
    if (known) {
        return (uint16_t)PyLong_AsLong(known);
    }
    PyObject *text = PyUnicode_EncodeFSDefault(line);
    uint16_t site = text ? tn_site_add(PyBytes_AsString(text)) : 0;
    PyObject *number = site ? PyLong_FromLong(site) : NULL;
    if (number) {
        (void)PyDict_SetItem(sites_by_line, line, number); /* if not, it gets a second number */
    }
    Py_XDECREF(number);
    Py_XDECREF(text);
    return site;
}

uint16_t tn_calling_site(void)
{
    PyObject *type, *value, *traceback;
    PyErr_Fetch(&type, &value, &traceback);
    int collecting = PyGC_Disable();
    position *at = calling_position();
    if (at && !at->site) {
        at->site = site_of(at->line);
    }
    uint16_t site = at ? at->site : 0;
    if (collecting) {
        PyGC_Enable();
    }
    PyErr_Restore(type, value, traceback);
    return site;
}
