#include "python/caller.h"

#include "allocator/sites.h"
#include "allocator/tracer.h"
#include "python/os/frame_code.h"
#include "python/os/gil.h"

#include <stdbool.h>
#include <stdlib.h>

/* Finding an instruction's line reads the function's whole line table, so the results are cached.
 * The cache holds a reference to the code object, so that no other object can take its address. */
#define CACHE_BITS 9
#define CACHE_CAPSULE "tenure.positions"

typedef struct {
    PyObject *code;
    long instruction;
    PyObject *line;
    uint16_t site;
    bool in_library, installed;
} position;

/* With the GIL, threads share one cache. Without it each has its own, which its state owns. */
static position shared_cache[TN_HAS_GIL ? 1 << CACHE_BITS : 1];
static _Thread_local position *thread_cache;

static PyObject *library_files, *installed_files, *sites_by_line, *f_lasti, *f_back;
/* Interned, because Python's attribute cache would keep thousands of copies of a new name. */
static PyObject *co_filename, *startswith;

static PyObject *set_library_files(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    PyObject *prefixes, *installed;
    if (!PyArg_ParseTuple(arguments, "OO", &prefixes, &installed)) {
        return NULL;
    }
    if (!library_files && (f_lasti = PyUnicode_InternFromString("f_lasti")) &&
        (co_filename = PyUnicode_InternFromString("co_filename")) &&
        (startswith = PyUnicode_InternFromString("startswith")) &&
        (f_back = PyUnicode_InternFromString("f_back")) && (sites_by_line = PyDict_New())) {
        library_files = Py_NewRef(prefixes);
        installed_files = Py_NewRef(installed);
    }
    return library_files ? Py_NewRef(Py_None) : NULL;
}

/* Returns false with an exception set. */
static bool starts_with(PyObject *file, PyObject *prefixes, bool *result)
{
    PyObject *match = PyObject_CallMethodObjArgs(file, startswith, prefixes, NULL);
    *result = match == Py_True;
    Py_XDECREF(match);
    return match != NULL;
}

static bool describe(PyFrameObject *frame, position *at)
{
    PyObject *file = PyObject_GetAttr(at->code, co_filename);
    bool known = file && starts_with(file, library_files, &at->in_library) &&
                 starts_with(file, installed_files, &at->installed);
    at->line = known ? PyUnicode_FromFormat("%U:%d", file, PyFrame_GetLineNumber(frame)) : NULL;
    Py_XDECREF(file);
    return at->line != NULL;
}

static void free_cache(PyObject *capsule)
{
    position *cache = PyCapsule_GetPointer(capsule, CACHE_CAPSULE);
    if (thread_cache == cache) { /* after a fork, one thread clears the states of the others */
        thread_cache = NULL;
    }
    for (int each = 0; each < 1 << CACHE_BITS; each++) {
        Py_XDECREF(cache[each].line);
        Py_XDECREF(cache[each].code);
    }
    free(cache);
}

/* Returns NULL with an exception set. */
static position *own_cache(void)
{
    if (TN_HAS_GIL || thread_cache) {
        return TN_HAS_GIL ? shared_cache : thread_cache;
    }
    PyObject *state = PyThreadState_GetDict();
    position *cache = state ? calloc(1 << CACHE_BITS, sizeof *cache) : NULL;
    PyObject *capsule = cache ? PyCapsule_New(cache, CACHE_CAPSULE, free_cache) : NULL;
    if (!capsule) {
        free(cache);
        return (position *)PyErr_NoMemory();
    }
    thread_cache = PyDict_SetItemString(state, CACHE_CAPSULE, capsule) == 0 ? cache : NULL;
    Py_DECREF(capsule);
    return thread_cache;
}

static position *slot_of(position *cache, const PyObject *code, long instruction)
{
    uint64_t key = (uintptr_t)code + (uint64_t)instruction;
    return &cache[key * UINT64_C(0x9E3779B97F4A7C15) >> (64 - CACHE_BITS)];
}

/* The result is valid until the next call. Returns NULL with an exception set. */
static position *position_of(PyFrameObject *frame)
{
    position *cache = own_cache();
    PyObject *number = cache ? PyObject_GetAttr((PyObject *)frame, f_lasti) : NULL;
    if (!number) {
        return NULL;
    }
    position new = {.code = tn_code_of(frame), .instruction = PyLong_AsLong(number)};
    Py_DECREF(number);
    position *slot = slot_of(cache, new.code, new.instruction);
    /* This loops because dropping the old code object can run a callback that calls this
     * function. */
    while (slot->code != new.code || slot->instruction != new.instruction) {
        if (!describe(frame, &new)) {
            return NULL;
        }
        position old = *slot;
        *slot = new;
        Py_INCREF(new.code);
        Py_XDECREF(old.line);
        Py_XDECREF(old.code);
    }
    return slot;
}

static bool is_skipped(const position *at, bool if_installed)
{
    return at->in_library || (if_installed && at->installed);
}

/* Returns the position in the innermost frame of the user's code, or else in the outermost frame.
 * Returns NULL on an exception, or if no Python code is running. */
static position *calling_position(bool past_installed)
{
    PyObject *frame = library_files ? Py_XNewRef((PyObject *)PyEval_GetFrame()) : NULL;
    position *at = NULL;
    while (frame && frame != Py_None) {
        at = position_of((PyFrameObject *)frame);
        PyObject *outer =
            at && is_skipped(at, past_installed) ? PyObject_GetAttr(frame, f_back) : NULL;
        Py_DECREF(frame);
        frame = outer;
    }
    Py_XDECREF(frame);
    return PyErr_Occurred() ? NULL : at;
}

PyObject *tn_calling_line(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused))
{
    const position *at = calling_position(false);
    return at ? Py_NewRef(at->line) : PyErr_Occurred() ? NULL : PyUnicode_FromString("unknown:0");
}

static uint16_t site_of(PyObject *line)
{
    /* A borrowed reference would not do: another thread may be storing the same line. */
    PyObject *known =
        PyDict_Contains(sites_by_line, line) == 1 ? PyObject_GetItem(sites_by_line, line) : NULL;
    if (known) {
        uint16_t site = (uint16_t)PyLong_AsLong(known);
        Py_DECREF(known);
        return site;
    }
    PyObject *text = PyUnicode_EncodeFSDefault(line);
    uint16_t site = text ? tn_site_add(PyBytes_AsString(text)) : 0;
    PyObject *number = site ? PyLong_FromLong(site) : NULL;
    if (number) {
        (void)PyDict_SetItem(sites_by_line, line,
                             number); /* if this fails, it gets a second site */
    }
    Py_XDECREF(number);
    Py_XDECREF(text);
    return site;
}

/* Returns the site of "user.py:12 via package/file.py:34", if the user's code called the
 * package. */
static uint16_t site_with_user_line(const position *inner)
{
    uint16_t site = inner->site;
    PyObject *via = Py_NewRef(inner->line);
    const position *user = calling_position(true);
    PyObject *both =
        user && !is_skipped(user, true) ? PyUnicode_FromFormat("%U via %U", user->line, via) : NULL;
    site = both ? site_of(both) : site;
    Py_XDECREF(both);
    Py_DECREF(via);
    return site;
}

uint16_t tn_calling_site(void)
{
    PyObject *type, *value, *traceback;
    PyErr_Fetch(&type, &value, &traceback);
    bool paused = tn_pause_collector();
    position *at = calling_position(false);
    if (at && !at->site) {
        at->site = site_of(at->line);
    }
    uint16_t site = !at ? 0 : at->installed && tn_tracing() ? site_with_user_line(at) : at->site;
    tn_resume_collector(paused);
    PyErr_Restore(type, value, traceback);
    return site;
}

static PyMethodDef functions[] = {
    {"calling_line", tn_calling_line, METH_NOARGS, NULL},
    {"set_library_files", set_library_files, METH_VARARGS, NULL},
    {0},
};

bool tn_register_caller(PyObject *module)
{
    return PyModule_AddFunctions(module, functions) == 0;
}
