#include "python/account_type.h"

#include "allocator/inspect.h"
#include "allocator/place.h"
#include "os/lock.h"
#include "python/numpy_hook.h"
#include "python/pool_type.h"
#include "python/pressure.h"
#include "python/types.h"

static PyTypeObject *buffer_type;
PyTypeObject *tn_account_type;

/* Releases the GIL, because freeing a region waits for the device, whose work may in turn be
 * waiting for a Python thread. */
static void buffer_dealloc(PyObject *self)
{
    PyThreadState *thread = PyEval_SaveThread();
    tn_free(((tn_buffer *)self)->place, ((tn_buffer *)self)->address);
    PyEval_RestoreThread(thread);
    tn_free_object(self);
}

static PyObject *buffer_address(PyObject *self, void *Py_UNUSED(closure))
{
    return PyLong_FromSize_t(((tn_buffer *)self)->address);
}

static PyObject *buffer_pool_stream(PyObject *self, void *Py_UNUSED(closure))
{
    return PyLong_FromLong(((tn_buffer *)self)->pool_stream);
}

/* Caller holds the lock. Unlocks. */
static void release_pool(tn_pool **slot)
{
    tn_pool *pool = *slot;
    *slot = NULL;
    if (pool) {
        tn_pool_release(pool);
    }
}

/* A root stays as it is, since malloc needs the host's spill pool even after Python has ended.
 * Caller holds the lock. Unlocks. */
static void close_account(tn_account *account)
{
    account->closed = account->parent != NULL;
    tn_reset_recent();
    if (account->closed) {
        release_pool(&account->workspace);
        release_pool(&account->spill);
    }
}

static void end_account(tn_account *account)
{
    tn_lock();
    close_account(account);
    tn_ledger_release(account);
    tn_unlock();
}

TN_CONSTRUCTOR PyObject *tn_wrap_account(tn_account *account)
{
    if (!account) {
        return PyErr_NoMemory();
    }
    tn_account_object *self = PyObject_New(tn_account_object, tn_account_type);
    if (!self) {
        end_account(account);
        return NULL;
    }
    self->account = account;
    return (PyObject *)self;
}

static void account_dealloc(PyObject *self)
{
    end_account(tn_account_of(self));
    tn_free_object(self);
}

static PyObject *account_id(PyObject *self, void *Py_UNUSED(closure))
{
    return PyLong_FromUnsignedLongLong(tn_account_of(self)->id);
}

/* Caller holds the lock. */
static tn_pool *add_owner(tn_pool *pool)
{
    if (pool) {
        pool->owners++;
    }
    return pool;
}

static PyObject *open_child(tn_account *parent, size_t limit, tn_pool *spill, tn_pool *workspace)
{
    tn_lock();
    tn_account *account = tn_ledger_open(parent->place, parent, limit);
    if (account) {
        account->spill = add_owner(spill);
        account->workspace = add_owner(workspace);
        if (workspace && workspace->workspace.overflow == TN_FAIL && workspace->workspace.sized) {
            tn_ledger_lower_site_threshold(account, workspace->workspace.size);
        }
    }
    tn_unlock();
    return tn_wrap_account(account);
}

static PyObject *account_open(PyObject *self, PyObject *arguments)
{
    Py_ssize_t limit = -1; /* SIZE_MAX */
    tn_pool *spill = NULL;
    return PyArg_ParseTuple(arguments, "|nO&", &limit, tn_as_pool, &spill)
               ? open_child(tn_account_of(self), (size_t)limit, spill, NULL)
               : NULL;
}

PyObject *tn_open_cycle_account(tn_account *parent, tn_pool *workspace)
{
    return open_child(parent, SIZE_MAX, NULL, workspace);
}

void tn_close_account(tn_account *account)
{
    tn_lock();
    close_account(account);
    tn_unlock();
}

static PyObject *account_close(PyObject *self, PyObject *Py_UNUSED(unused))
{
    tn_close_account(tn_account_of(self));
    Py_RETURN_NONE;
}

static PyObject *account_redirect(PyObject *self, PyObject *arguments)
{
    PyObject *parent;
    if (!PyArg_ParseTuple(arguments, "O!", tn_account_type, &parent)) {
        return NULL;
    }
    tn_lock();
    tn_ledger_redirect(tn_account_of(self), tn_account_of(parent));
    tn_reset_recent();
    tn_unlock();
    Py_RETURN_NONE;
}

/* A device's source can wait for as long as the device is busy. */
static uintptr_t allocate_without_gil(const tn_request *request, tn_failure *failure)
{
    PyThreadState *thread = PyEval_SaveThread();
    uintptr_t address = tn_allocate(request, failure);
    PyEval_RestoreThread(thread);
    return address;
}

TN_CONSTRUCTOR tn_buffer *tn_new_buffer(tn_account *account, size_t size, tn_pool *pool,
                                        unsigned stream)
{
    tn_pool *served;
    tn_request request = {.account = account,
                          .size = size,
                          .site = tn_site_for(account, size),
                          .pool = pool,
                          .served = &served};
    uintptr_t address = tn_allocate_or_collect(allocate_without_gil, &request);
    if (!address) {
        return (tn_buffer *)PyErr_NoMemory();
    }
    tn_buffer *buffer = PyObject_New(tn_buffer, buffer_type);
    if (!buffer) {
        tn_free(served->place, address);
        return NULL;
    }
    if (!served->pool_stream) { /* the first stream to use a pool keeps it */
        atomic_compare_exchange_strong(&served->pool_stream, &(unsigned){0}, stream + 1);
    }
    buffer->place = served->place;
    buffer->address = address;
    buffer->pool_stream = served == request.pool ? -1 : (long)served->pool_stream - 1;
    return buffer;
}

static PyObject *account_allocate(PyObject *self, PyObject *arguments)
{
    size_t size;
    tn_pool *pool;
    unsigned stream;
    return PyArg_ParseTuple(arguments, "kO&I", &size, tn_as_pool, &pool, &stream)
               ? (PyObject *)tn_new_buffer(tn_account_of(self), size, pool, stream)
               : NULL;
}

static PyObject *account_numpy_handler(PyObject *self, PyObject *Py_UNUSED(unused))
{
    return tn_new_numpy_handler(tn_account_of(self));
}

static PyObject *account_stats(PyObject *self, PyObject *Py_UNUSED(unused))
{
    tn_lock();
    tn_flush_frees();
    tn_account account = *tn_account_of(self);
    size_t cached = tn_place_cached(account.place);
    tn_unlock();
    return Py_BuildValue("kkkk", account.live, account.peak, cached, account.blocks);
}

static PyObject *account_trim(PyObject *self, PyObject *Py_UNUSED(unused))
{
    PyThreadState *thread = PyEval_SaveThread();
    tn_lock();
    tn_flush_frees();
    tn_trim_place(tn_account_of(self)->place);
    tn_unlock();
    PyEval_RestoreThread(thread);
    Py_RETURN_NONE;
}

static PyObject *account_check(PyObject *self, PyObject *Py_UNUSED(unused))
{
    tn_lock();
    tn_flush_frees();
    const char *problem = tn_check(tn_account_of(self)->place);
    tn_unlock();
    return Py_BuildValue("z", problem);
}

static PyObject *account_pool_at(PyObject *self, PyObject *argument)
{
    uintptr_t address = PyLong_AsSize_t(argument);
    if (PyErr_Occurred()) {
        return NULL;
    }
    tn_lock();
    const tn_pool *pool = tn_pool_at(tn_account_of(self)->place, address);
    uint64_t id = pool ? pool->id : 0;
    tn_unlock();
    return PyLong_FromUnsignedLongLong(id);
}

/* An "O&" converter from bytes or None. */
static int as_path(PyObject *object, void *path)
{
    *(const char **)path = object == Py_None ? NULL : PyBytes_AsString(object);
    return !PyErr_Occurred();
}

static PyObject *open_pool(PyObject *Py_UNUSED(module), PyObject *arguments, PyObject *keywords)
{
    static char *names[] = {"", "overflow", "folder", "path", NULL};
    PyObject *account;
    int overflow = -1;
    const char *folder = NULL, *path = NULL;
    if (!PyArg_ParseTupleAndKeywords(arguments, keywords, "O!|$iO&O&", names, tn_account_type,
                                     &account, &overflow, as_path, &folder, as_path, &path)) {
        return NULL;
    }
    tn_place *place = folder ? tn_file_place : tn_account_of(account)->place;
    return tn_new_pool(place, overflow, folder, path);
}

static PyGetSetDef buffer_fields[] = {
    {.name = "address", .get = buffer_address},
    {.name = "pool_stream", .get = buffer_pool_stream},
    {0},
};
static PyGetSetDef account_fields[] = {{.name = "id", .get = account_id}, {0}};

static PyMethodDef account_methods[] = {
    {"open", account_open, METH_VARARGS, NULL},
    {"close", account_close, METH_NOARGS, NULL},
    {"redirect", account_redirect, METH_VARARGS, NULL},
    {"allocate", account_allocate, METH_VARARGS, NULL},
    {"numpy_handler", account_numpy_handler, METH_NOARGS, NULL},
    {"stats", account_stats, METH_NOARGS, NULL},
    {"trim", account_trim, METH_NOARGS, NULL},
    {"check", account_check, METH_NOARGS, NULL},
    {"pool_at", account_pool_at, METH_O, NULL},
    {0},
};

static PyType_Slot buffer_slots[] = {
    {Py_tp_dealloc, buffer_dealloc},
    {Py_tp_getset, buffer_fields},
    {0},
};

static PyType_Slot account_slots[] = {
    {Py_tp_dealloc, account_dealloc},
    {Py_tp_getset, account_fields},
    {Py_tp_methods, account_methods},
    {0},
};

static PyMethodDef functions[] = {
    {"open_pool", (PyCFunction)(void (*)(void))open_pool, METH_VARARGS | METH_KEYWORDS, NULL},
    {0},
};

bool tn_register_accounts(PyObject *module)
{
    return (tn_account_type = tn_add_type(module, "tenure._core.Account", sizeof(tn_account_object),
                                          account_slots)) &&
           (buffer_type =
                tn_add_type(module, "tenure._core.Buffer", sizeof(tn_buffer), buffer_slots)) &&
           PyModule_AddFunctions(module, functions) == 0;
}
