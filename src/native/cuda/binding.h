/* What the files of a plugin's _native module share. src/tenure/_backends/cuda/driver.py documents
 * each of its names. */
#ifndef TN_BINDING_H
#define TN_BINDING_H

#include <Python.h>

#include "device.h"

#include <stdlib.h>
#include <string.h>

/* Any call can block for as long as the device is busy. */
#define WITHOUT_GIL(result, call)                                                                  \
    do {                                                                                           \
        PyThreadState *thread = PyEval_SaveThread();                                               \
        (result) = (call);                                                                         \
        PyEval_RestoreThread(thread);                                                              \
    } while (0)

#define ON_DEVICE(result, device, call)                                                            \
    WITHOUT_GIL(result, ((result) = tn_enter(device)) ? (result) : tn_leave(call))

#define ON_STREAM(result, device, stream, call)                                                    \
    ON_DEVICE(result, device, ((result) = tn_check_captures(&(stream), 1)) ? (result) : (call))

/* For a library's call, whose status is not a CUresult. */
#define LIBRARY_ON_DEVICE(result, status, device, call)                                            \
    ON_DEVICE(result, device, ((status) = (call), CUDA_SUCCESS))
#define LIBRARY_ON_STREAM(result, status, device, stream, call)                                    \
    ON_STREAM(result, device, stream, ((status) = (call), CUDA_SUCCESS))

/* Returns None, or raises DriverError(result) and returns NULL. */
PyObject *tn_outcome(CUresult result);

/* The same, but also raises LibraryError if `status` is not zero. */
PyObject *tn_library_outcome(CUresult result, const char *library, unsigned status);

/* "O&" converters. A device is the capsule of its source; a pointer is an int. */
int tn_as_device(PyObject *capsule, void *device);
int tn_as_pointer(PyObject *number, void *pointer);

/* Most functions take these two first. */
#define DEVICE_AND_STREAM tn_as_device, &device, tn_as_pointer, &stream

extern PyMethodDef tn_work_functions[], tn_library_functions[], tn_algebra_functions[],
    tn_collective_functions[], tn_dlpack_functions[], tn_region_functions[];

#endif
