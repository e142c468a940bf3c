/* Anything that may call a source runs without the GIL. */
#include "python/pool_type.h"

#include "allocator/allocator.h"
#include "allocator/file_source.h"
#include "allocator/place.h"
#include "allocator/workspace.h"
#include "os/lock.h"
#include "python/pressure.h"
#include "python/types.h"

#include <errno.h>

typedef struct {
    PyObject_HEAD
    tn_pool *pool;
} Pool;

static PyTypeObject *pool_type;

static tn_pool *pool_of(PyObject *self)
{
    return ((Pool *)self)->pool;
}

int tn_as_pool(PyObject *object, void *pool)
{
    if (object != Py_None && !PyObject_TypeCheck(object, pool_type)) {
        PyErr_SetString(PyExc_TypeError, "expected a Pool or None");
        return 0;
    }
    *(tn_pool **)pool = object == Py_None ? NULL : pool_of(object);
    return 1;
}

static void end_pool(tn_pool *pool)
{
    tn_lock();
    tn_pool_close(pool);
    tn_pool_release(pool);
    tn_unlock();
}

static void pool_dealloc(PyObject *self)
{
    end_pool(pool_of(self));
    tn_free_object(self);
}

/* Raises MemoryError, and records the cause for `last_failure`. */
static PyObject *fail_without_metadata(const tn_place *place)
{
    tn_failure failure = {sizeof(tn_pool), TN_SOURCE_FAILED, 0, place, TN_NO_METADATA, false};
    tn_record_failure(&failure, 0);
    return PyErr_NoMemory();
}

TN_CONSTRUCTOR PyObject *tn_new_pool(tn_place *place, int overflow, const char *folder,
                                     const char *path)
{
    tn_source *source = folder ? NULL : place->pool->source;
    if (folder) {
        PyThreadState *thread = PyEval_SaveThread();
        int code = tn_file_source_create(folder, path, &source);
        PyEval_RestoreThread(thread);
        if (code) {
            errno = code;
            return code == ENOMEM ? fail_without_metadata(place)
                                  : PyErr_SetFromErrno(PyExc_OSError);
        }
    }

    tn_lock();
    tn_pool *pool = tn_pool_create(place, source);
    if (pool && overflow >= 0) {
        pool->is_workspace = true;
        pool->workspace.overflow = (tn_overflow)overflow;
    }
    tn_unlock();
    if (!pool) {
        if (source->destroy) {
            source->destroy(source);
        }
        return fail_without_metadata(place);
    }
    Pool *self = PyObject_New(Pool, pool_type);
    if (!self) {
        end_pool(pool);
        return NULL;
    }
    self->pool = pool;
    return (PyObject *)self;
}

static PyObject *run_without_gil(PyObject *self, void (*step)(tn_pool *pool))
{
    PyThreadState *thread = PyEval_SaveThread();
    tn_lock();
    step(pool_of(self));
    tn_unlock();
    PyEval_RestoreThread(thread);
    Py_RETURN_NONE;
}

static PyObject *pool_close(PyObject *self, PyObject *Py_UNUSED(unused))
{
    return run_without_gil(self, tn_pool_close);
}

static PyObject *pool_learn(PyObject *self, PyObject *Py_UNUSED(unused))
{
    return run_without_gil(self, tn_workspace_learn);
}

static PyObject *pool_set_size(PyObject *self, PyObject *argument)
{
    size_t size = PyLong_AsSize_t(argument);
    if (PyErr_Occurred()) {
        return NULL;
    }
    tn_pool *pool = pool_of(self);
    PyThreadState *thread = PyEval_SaveThread();
    tn_lock();
    int code = tn_workspace_set_size(pool, size);
    if (code) {
        tn_trim_place(pool->place);
        code = tn_workspace_set_size(pool, size);
    }
    tn_unlock();
    PyEval_RestoreThread(thread);
    return PyLong_FromLong(tn_place_diagnose(pool->place, code));
}

static PyObject *pool_stats(PyObject *self, PyObject *Py_UNUSED(unused))
{
    const tn_pool *pool = pool_of(self);
    tn_lock();
    tn_flush_frees();
    size_t live = pool->live, peak = pool->peak, blocks = pool->blocks;
    size_t cached = tn_pool_cached(pool);
    tn_unlock();
    return Py_BuildValue("kkkk", live, peak, cached, blocks);
}

static PyObject *pool_id(PyObject *self, void *Py_UNUSED(closure))
{
    return PyLong_FromUnsignedLongLong(pool_of(self)->id);
}

static PyObject *pool_size(PyObject *self, void *Py_UNUSED(closure))
{
    tn_lock();
    tn_workspace workspace = pool_of(self)->workspace;
    tn_unlock();
    return workspace.sized ? PyLong_FromSize_t(workspace.size) : Py_NewRef(Py_None);
}

static PyGetSetDef fields[] = {
    {.name = "id", .get = pool_id},
    {.name = "size", .get = pool_size},
    {0},
};

static PyMethodDef methods[] = {
    {"set_size", pool_set_size, METH_O, NULL},
    {"learn", pool_learn, METH_NOARGS, NULL},
    {"stats", pool_stats, METH_NOARGS, NULL},
    {"close", pool_close, METH_NOARGS, NULL},
    {0},
};

static PyType_Slot type_slots[] = {
    {Py_tp_dealloc, pool_dealloc},
    {Py_tp_getset, fields},
    {Py_tp_methods, methods},
    {0},
};

bool tn_register_pools(PyObject *module)
{
    return (pool_type = tn_add_type(module, "tenure._core.Pool", sizeof(Pool), type_slots));
}
