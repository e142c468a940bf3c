/* tenure._core: the Python face of the pools. src/tenure/_core.pyi documents each name. */
#include "hook.h"
#include "pressure.h"

typedef struct {
    PyObject_HEAD
    tn_account *account;
} Account;

typedef struct {
    PyObject_HEAD
    tn_account *account; /* kept alive by the allocation itself */
    uintptr_t address;
} Buffer;

static PyTypeObject *account_type, *buffer_type;

static tn_account *account_of(PyObject *self)
{
    return ((Account *)self)->account;
}

static void free_object(PyObject *self)
{
    PyTypeObject *type = Py_TYPE(self);
    PyObject_Free(self);
    Py_DECREF((PyObject *)type);
}

static void buffer_dealloc(PyObject *self)
{
    Buffer *buffer = (Buffer *)self;
    tn_free(buffer->account, buffer->address);
    free_object(self);
}

static PyObject *buffer_address(PyObject *self, void *Py_UNUSED(closure))
{
    return PyLong_FromSize_t(((Buffer *)self)->address);
}

/* Takes over the caller's reference to `account`, which is NULL if it could not be made. */
static PyObject *wrap_account(tn_account *account)
{
    if (!account) {
        return PyErr_NoMemory();
    }
    Account *self = PyObject_New(Account, account_type);
    if (!self) {
        tn_account_release(account);
        return NULL;
    }
    self->account = account;
    return (PyObject *)self;
}

static void account_dealloc(PyObject *self)
{
    tn_account_release(account_of(self));
    free_object(self);
}

static PyObject *account_id(PyObject *self, void *Py_UNUSED(closure))
{
    return PyLong_FromUnsignedLongLong(account_of(self)->id);
}

static PyObject *account_open_budget(PyObject *self, PyObject *argument)
{
    size_t limit = PyLong_AsSize_t(argument);
    return PyErr_Occurred() ? NULL : wrap_account(tn_budget_open(account_of(self), limit));
}

static PyObject *account_close(PyObject *self, PyObject *Py_UNUSED(unused))
{
    tn_budget_close(account_of(self));
    Py_RETURN_NONE;
}

/* A device's source can wait for as long as the device is busy. */
static uintptr_t allocate_without_gil(tn_account *account, size_t size, bool zeroed,
                                      tn_refusal *why)
{
    PyThreadState *thread = PyEval_SaveThread();
    uintptr_t address = tn_allocate(account, size, zeroed, why);
    PyEval_RestoreThread(thread);
    return address;
}

static PyObject *account_allocate(PyObject *self, PyObject *argument)
{
    size_t size = PyLong_AsSize_t(argument);
    if (PyErr_Occurred()) {
        return NULL;
    }
    uintptr_t address = tn_allocate_or_collect(allocate_without_gil, account_of(self), size, false);
    if (!address) {
        return PyErr_NoMemory();
    }
    Buffer *buffer = PyObject_New(Buffer, buffer_type);
    if (!buffer) {
        tn_free(account_of(self), address);
        return NULL;
    }
    buffer->account = account_of(self);
    buffer->address = address;
    return (PyObject *)buffer;
}

static PyObject *account_numpy_handler(PyObject *self, PyObject *Py_UNUSED(unused))
{
    return tn_hook_handler(account_of(self));
}

static PyObject *account_stats(PyObject *self, PyObject *Py_UNUSED(unused))
{
    tn_stats stats = tn_account_stats(account_of(self));
    return Py_BuildValue("kkkk", stats.live, stats.peak, stats.cached, stats.blocks);
}

static PyObject *account_trim(PyObject *self, PyObject *Py_UNUSED(unused))
{
    PyThreadState *thread = PyEval_SaveThread();
    tn_trim(account_of(self));
    PyEval_RestoreThread(thread);
    Py_RETURN_NONE;
}

static PyObject *account_check(PyObject *self, PyObject *Py_UNUSED(unused))
{
    return Py_BuildValue("z", tn_check(account_of(self)));
}

static PyObject *open_place(PyObject *Py_UNUSED(module), PyObject *capsule)
{
    tn_source *source = PyCapsule_GetPointer(capsule, TN_SOURCE_CAPSULE);
    return source ? wrap_account(tn_pool_create(source)) : NULL;
}

static PyGetSetDef buffer_fields[] = {{.name = "address", .get = buffer_address}, {0}};
static PyGetSetDef account_fields[] = {{.name = "id", .get = account_id}, {0}};

static PyMethodDef account_methods[] = {
    {"open_budget", account_open_budget, METH_O, NULL},
    {"close", account_close, METH_NOARGS, NULL},
    {"allocate", account_allocate, METH_O, NULL},
    {"numpy_handler", account_numpy_handler, METH_NOARGS, NULL},
    {"stats", account_stats, METH_NOARGS, NULL},
    {"trim", account_trim, METH_NOARGS, NULL},
    {"check", account_check, METH_NOARGS, NULL},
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
    {"open_place", open_place, METH_O, NULL},
    {"set_numpy_handler", tn_hook_set_handler, METH_O, NULL},
    {"refusal_count", tn_refusal_count, METH_NOARGS, NULL},
    {"last_refusal", tn_last_refusal, METH_NOARGS, NULL},
    {0},
};

static PyModuleDef definition = {
    PyModuleDef_HEAD_INIT,
    .m_name = "tenure._core",
    .m_size = -1,
    .m_methods = functions,
};

/* Returns a reference that is never dropped: arrays can outlive the module at shutdown. */
static PyTypeObject *add_type(PyObject *module, const char *name, int size, PyType_Slot *slots)
{
    unsigned flags = Py_TPFLAGS_IMMUTABLETYPE | Py_TPFLAGS_DISALLOW_INSTANTIATION;
    PyType_Spec spec = {name, size, 0, Py_TPFLAGS_DEFAULT | flags, slots};
    PyTypeObject *type = (PyTypeObject *)PyType_FromSpec(&spec);
    return type && PyModule_AddType(module, type) == 0 ? type : NULL;
}

static bool fill_module(PyObject *module)
{
    if (!(account_type =
              add_type(module, "tenure._core.Account", sizeof(Account), account_slots)) ||
        !(buffer_type = add_type(module, "tenure._core.Buffer", sizeof(Buffer), buffer_slots))) {
        return false;
    }
    PyObject *host = wrap_account(tn_pool_create(&tn_host_source));
    int status = PyModule_AddObjectRef(module, "host", host);
    Py_XDECREF(host);
    return status == 0 && PyModule_AddStringConstant(module, "VERSION", TN_VERSION) == 0 &&
           PyModule_AddStringConstant(module, "COMPILER", TN_COMPILER) == 0;
}

PyMODINIT_FUNC PyInit__core(void)
{
    PyObject *module = tn_hook_init() == 0 ? PyModule_Create(&definition) : NULL;
    if (module && !fill_module(module)) {
        Py_CLEAR(module);
    }
    return module;
}
