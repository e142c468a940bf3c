/* Reads a running frame's code object. */
#ifndef TN_FRAME_CODE_H
#define TN_FRAME_CODE_H

#include <Python.h>

#ifdef Py_GIL_DISABLED
#define Py_BUILD_CORE
#include <internal/pycore_frame.h>
#include <internal/pycore_interpframe.h>
#undef Py_BUILD_CORE
#endif

/* Returns a borrowed reference. The public function takes a new one, and threads that run the same
 * code would then take turns at its count. A free-threaded wheel serves one version of Python, so
 * it can rely on that version's structures. */
static inline PyObject *tn_code_of(PyFrameObject *frame)
{
#ifdef Py_GIL_DISABLED
    return (PyObject *)_PyFrame_GetCode(frame->f_frame);
#else
    PyObject *code = (PyObject *)PyFrame_GetCode(frame);
    Py_DECREF(code);
    return code;
#endif
}

#endif
