#include "python/file_type.h"

#include "common/faults.h"
#include "os/pages.h"
#include "os/user_file.h"
#include "python/os/gil.h"
#include "python/types.h"

#include <errno.h>
#include <stddef.h>
#include <structmember.h>

typedef struct {
    PyObject_HEAD
    tn_user_file file;
} file_object;

/* Python's own mmap would keep a descriptor in the program's table, and close it later. */
typedef struct {
    PyObject_HEAD
    char *data;
    long size;
    bool writable;
    PyObject *weak_references;
} mapping_object;

static PyTypeObject *file_type, *mapping_type;

static long perform(PyObject *self, tn_file_call *call)
{
    tn_user_file *file = &((file_object *)self)->file;
    if (tn_user_file_is_inherited(file)) {
        static tn_spin_lock lock; /* the file's own mutex may have been held at the fork */
        tn_lock_unless_gil(&lock);
        long result = tn_user_file_call_in_child(file, call);
        tn_unlock_unless_gil(&lock);
        return result;
    }
    PyThreadState *state = PyEval_SaveThread();
    long result = tn_user_file_call(file, call);
    PyEval_RestoreThread(state);
    return result;
}

static PyObject *fail(long result)
{
    errno = (int)-result;
    return PyErr_SetFromErrno(PyExc_OSError);
}

static PyObject *none_or_fail(long result)
{
    return result < 0 ? fail(result) : Py_NewRef(Py_None);
}

static PyObject *transfer(PyObject *self, PyObject *arguments, bool writes)
{
    tn_file_call call = {.action = tn_do_transfer, .writes = writes};
    PyObject *rows;
    Py_buffer view;
    if (!PyArg_ParseTuple(arguments, "Ol|l", &rows, &call.offset, &call.step) ||
        PyObject_GetBuffer(rows, &view, writes ? PyBUF_CONTIG_RO : PyBUF_CONTIG) != 0) {
        return NULL;
    }
    bool joined = view.ndim != 2 || view.shape[1] * view.itemsize == call.step;
    call.data = view.buf;
    call.size = view.len;
    call.width = joined ? view.len : view.shape[1] * view.itemsize;
    long result = writes && tn_should_inject_fault() ? -ENOSPC : perform(self, &call);
    PyBuffer_Release(&view);
    return result < 0 ? fail(result) : PyLong_FromLong(result);
}

static PyObject *file_read(PyObject *self, PyObject *arguments)
{
    return transfer(self, arguments, false);
}

static PyObject *file_write(PyObject *self, PyObject *arguments)
{
    return transfer(self, arguments, true);
}

static PyObject *file_status(PyObject *self, PyObject *Py_UNUSED(unused))
{
    tn_file_call call = {.action = tn_do_status};
    long result = perform(self, &call);
    const tn_file_status *found = &call.status;
    return result < 0 ? fail(result)
                      : Py_BuildValue("kklLL", found->device, found->inode, found->size,
                                      found->modified, found->changed);
}

static PyObject *file_allocate(PyObject *self, PyObject *arguments)
{
    tn_file_call call = {.action = tn_do_allocate};
    bool parsed = PyArg_ParseTuple(arguments, "ll", &call.offset, &call.size);
    return parsed ? none_or_fail(perform(self, &call)) : NULL;
}

static PyObject *file_truncate(PyObject *self, PyObject *arguments)
{
    tn_file_call call = {.action = tn_do_truncate};
    return PyArg_ParseTuple(arguments, "l", &call.size) ? none_or_fail(perform(self, &call)) : NULL;
}

static PyObject *file_start_sync(PyObject *self, PyObject *arguments)
{
    tn_file_call call = {.action = tn_do_start_sync};
    bool parsed = PyArg_ParseTuple(arguments, "ll", &call.offset, &call.size);
    return parsed ? none_or_fail(perform(self, &call)) : NULL;
}

static PyObject *file_sync(PyObject *self, PyObject *Py_UNUSED(unused))
{
    return none_or_fail(perform(self, &(tn_file_call){.action = tn_do_sync}));
}

static PyObject *file_set_time(PyObject *self, PyObject *arguments)
{
    tn_file_call call = {.action = tn_do_set_time};
    bool parsed = PyArg_ParseTuple(arguments, "l", &call.seconds);
    return parsed ? none_or_fail(perform(self, &call)) : NULL;
}

static PyObject *file_link(PyObject *self, PyObject *name)
{
    PyObject *path;
    if (!PyUnicode_FSConverter(name, &path)) {
        return NULL;
    }
    tn_file_call call = {.action = tn_do_link, .path = PyBytes_AsString(path)};
    long result = perform(self, &call);
    Py_DECREF(path);
    return none_or_fail(result);
}

static PyObject *file_map(PyObject *self, PyObject *arguments)
{
    tn_file_call call = {.action = tn_do_map};
    int writable;
    if (!PyArg_ParseTuple(arguments, "lp", &call.size, &writable)) {
        return NULL;
    }
    mapping_object *mapping = (mapping_object *)PyType_GenericAlloc(mapping_type, 0);
    if (!mapping) {
        return NULL;
    }
    mapping->writable = call.writes = writable;
    long result = perform(self, &call);
    if (result < 0) {
        Py_DECREF(mapping);
        return fail(result);
    }
    mapping->data = call.data;
    mapping->size = call.size;
    return (PyObject *)mapping;
}

static PyObject *file_enter(PyObject *self, PyObject *Py_UNUSED(unused))
{
    return Py_NewRef(self);
}

static PyObject *file_close(PyObject *self, PyObject *Py_UNUSED(unused))
{
    (void)perform(self, &(tn_file_call){.action = tn_do_close});
    Py_RETURN_NONE;
}

static void file_dealloc(PyObject *self)
{
    (void)perform(self, &(tn_file_call){.action = tn_do_close});
    tn_free_object(self);
}

static PyMethodDef file_methods[] = {
    {"read", file_read, METH_VARARGS, NULL},
    {"write", file_write, METH_VARARGS, NULL},
    {"status", file_status, METH_NOARGS, NULL},
    {"allocate", file_allocate, METH_VARARGS, NULL},
    {"truncate", file_truncate, METH_VARARGS, NULL},
    {"start_sync", file_start_sync, METH_VARARGS, NULL},
    {"sync", file_sync, METH_NOARGS, NULL},
    {"set_time", file_set_time, METH_VARARGS, NULL},
    {"link", file_link, METH_O, NULL},
    {"map", file_map, METH_VARARGS, NULL},
    {"close", file_close, METH_NOARGS, NULL},
    {"__enter__", file_enter, METH_NOARGS, NULL},
    {"__exit__", file_close, METH_VARARGS, NULL},
    {0},
};

static PyType_Slot file_slots[] = {
    {Py_tp_methods, file_methods},
    {Py_tp_dealloc, file_dealloc},
    {0},
};

static int mapping_get_buffer(PyObject *self, Py_buffer *view, int flags)
{
    mapping_object *mapping = (mapping_object *)self;
    return PyBuffer_FillInfo(view, self, mapping->data, mapping->size, !mapping->writable, flags);
}

static void mapping_dealloc(PyObject *self)
{
    mapping_object *mapping = (mapping_object *)self;
    PyObject_ClearWeakRefs(self);
    if (mapping->data) {
        tn_unmap((uintptr_t)mapping->data, (size_t)mapping->size);
    }
    tn_free_object(self);
}

static PyMemberDef mapping_members[] = {
    {"__weaklistoffset__", T_PYSSIZET, offsetof(mapping_object, weak_references), READONLY, NULL},
    {0},
};

static PyType_Slot mapping_slots[] = {
    {Py_bf_getbuffer, mapping_get_buffer},
    {Py_tp_members, mapping_members},
    {Py_tp_dealloc, mapping_dealloc},
    {0},
};

static PyObject *open_file(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    tn_file_call call = {.action = tn_do_open};
    PyObject *path;
    if (!PyArg_ParseTuple(arguments, "O&i", PyUnicode_FSConverter, &path, &call.flags)) {
        return NULL;
    }
    file_object *file = (file_object *)PyType_GenericAlloc(file_type, 0);
    long result = 0;
    if (file) {
        tn_user_file_init(&file->file);
        call.path = PyBytes_AsString(path);
        result = perform((PyObject *)file, &call);
    }
    Py_DECREF(path);
    if (result < 0) {
        Py_DECREF(file);
        return fail(result);
    }
    return (PyObject *)file;
}

static PyMethodDef functions[] = {
    {"open_file", open_file, METH_VARARGS, NULL},
    {0},
};

bool tn_register_files(PyObject *module)
{
    return (file_type =
                tn_add_type(module, "tenure._core.File", sizeof(file_object), file_slots)) &&
           (mapping_type = tn_add_type(module, "tenure._core.Mapping", sizeof(mapping_object),
                                       mapping_slots)) &&
           PyModule_AddFunctions(module, functions) == 0;
}
