/* NCCL, for the GPUs of this process. NCCL changes the thread's current CUDA context, so each call
 * runs between tn_enter and tn_leave, which restore the caller's. */
#include "binding.h"

#define MAX_RANKS 64

typedef struct {
    struct ncclComm *communicator;
    CUstream stream;
    void *data;
} rank;

/* Returns -1 with an exception set. */
static int count_ranks(PyObject *tuple)
{
    Py_ssize_t count = PyTuple_Size(tuple);
    if (count > MAX_RANKS) {
        PyErr_Format(PyExc_ValueError, "at most %d GPUs can take part, not %zd", MAX_RANKS, count);
        return -1;
    }
    return (int)count;
}

static PyObject *connect_devices(PyObject *Py_UNUSED(module), PyObject *args)
{
    tn_device *device;
    PyObject *given;
    int count, ordinals[MAX_RANKS];
    if (!PyArg_ParseTuple(args, "O&O", tn_as_device, &device, &given) ||
        (count = count_ranks(given)) < 0) {
        return NULL;
    }
    for (int each = 0; each < count; each++) {
        if (!PyArg_Parse(PyTuple_GetItem(given, each), "i", &ordinals[each])) {
            return NULL;
        }
    }
    struct ncclComm *made[MAX_RANKS];
    CUresult result;
    unsigned status = 0;
    LIBRARY_ON_DEVICE(result, status, device, tn_nv.ncclCommInitAll(made, count, ordinals));
    if (result || status) {
        return tn_library_outcome(result, "NCCL", status);
    }
    PyObject *list = PyList_New(count);
    for (int each = 0; list && each < count; each++) {
        PyObject *number = PyLong_FromVoidPtr(made[each]);
        if (!number || PyList_SetItem(list, each, number) != 0) {
            Py_CLEAR(list);
        }
    }
    return list;
}

/* Runs a sum, or a broadcast if the root is 0 or more. */
static unsigned run_group(const rank *ranks, int count, size_t items, unsigned type, int root)
{
    unsigned status = tn_nv.ncclGroupStart();
    if (status) {
        return status;
    }
    for (const rank *each = ranks; each < ranks + count && !status; each++) {
        status = root < 0 ? tn_nv.ncclAllReduce(each->data, each->data, items, type, TN_ncclSum,
                                                each->communicator, each->stream)
                          : tn_nv.ncclBroadcast(each->data, each->data, items, type, root,
                                                each->communicator, each->stream);
    }
    unsigned ended = tn_nv.ncclGroupEnd();
    return status ? status : ended;
}

static PyObject *collective(PyObject *Py_UNUSED(module), PyObject *args)
{
    static const char letters[] = "bBiIlLefd";
    static const unsigned types[] = {TN_ncclInt8,    TN_ncclUint8,   TN_ncclInt32,
                                     TN_ncclUint32,  TN_ncclInt64,   TN_ncclUint64,
                                     TN_ncclFloat16, TN_ncclFloat32, TN_ncclFloat64};
    tn_device *device;
    PyObject *given;
    size_t items;
    int count, letter, root;
    if (!PyArg_ParseTuple(args, "O&OkCi", tn_as_device, &device, &given, &items, &letter, &root) ||
        (count = count_ranks(given)) < 0) {
        return NULL;
    }
    const char *found = memchr(letters, letter, sizeof letters - 1);
    if (!found) {
        return PyErr_Format(PyExc_ValueError, "NCCL has no type '%c'", letter);
    }
    rank ranks[MAX_RANKS];
    for (int each = 0; each < count; each++) {
        if (!PyArg_Parse(PyTuple_GetItem(given, each), "(O&O&O&)", tn_as_pointer,
                         &ranks[each].communicator, tn_as_pointer, &ranks[each].stream,
                         tn_as_pointer, &ranks[each].data)) {
            return NULL;
        }
    }
    CUresult result;
    unsigned status = 0;
    LIBRARY_ON_DEVICE(result, status, device,
                      run_group(ranks, count, items, types[found - letters], root));
    return tn_library_outcome(result, "NCCL", status);
}

PyMethodDef tn_collective_functions[] = {
    {"connect", connect_devices, METH_VARARGS, NULL},
    {"collective", collective, METH_VARARGS, NULL},
    {0},
};
