#include "caster.h"

#include "moves.h"

bool tn_caster_open(tn_caster *caster, PyArray_Descr *from, PyArray_Descr *to, char *array,
                    npy_intp items)
{
    Py_INCREF((PyObject *)to);
    PyArrayObject *target = (PyArrayObject *)PyArray_NewFromDescr(
        &PyArray_Type, to, 1, &items, NULL, array, NPY_ARRAY_WRITEABLE, NULL);
    npy_uint32 flags =
        NPY_ITER_BUFFERED | NPY_ITER_DELAY_BUFALLOC | NPY_ITER_EXTERNAL_LOOP | NPY_ITER_RANGED;
    npy_uint32 access = NPY_ITER_WRITEONLY | NPY_ITER_CONTIG;
    NpyIter *iterator = target
                            ? NpyIter_AdvancedNew(1, &target, flags, NPY_CORDER, NPY_UNSAFE_CASTING,
                                                  &access, &from, -1, NULL, NULL, items)
                            : NULL;
    Py_XDECREF((PyObject *)target);
    *caster = (tn_caster){iterator, iterator ? NpyIter_GetIterNext(iterator, NULL) : NULL, array,
                          (size_t)PyDataType_ELSIZE(from), (size_t)PyDataType_ELSIZE(to)};
    return caster->flush != NULL;
}

void tn_caster_close(tn_caster *caster)
{
    if (caster->iterator) {
        (void)NpyIter_Deallocate(caster->iterator);
    }
}

bool tn_cast(const tn_caster *caster, char *const data[2], const ptrdiff_t strides[2],
             ptrdiff_t count)
{
    char *problem;
    if (NpyIter_ResetToIterIndexRange(caster->iterator, 0, count, &problem) != NPY_SUCCEED) {
        return false;
    }
    tn_copy((char *[]){data[0], NpyIter_GetDataPtrArray(caster->iterator)[0]},
            (ptrdiff_t[]){strides[0], (ptrdiff_t)caster->from_size}, count, caster->from_size);
    (void)caster->flush(caster->iterator);
    tn_copy((char *[]){caster->array, data[1]},
            (ptrdiff_t[]){(ptrdiff_t)caster->to_size, strides[1]}, count, caster->to_size);
    return true;
}
