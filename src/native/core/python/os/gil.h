/* What differs between a Python with the GIL and a free-threaded one. The other extensions use this
 * header too.
 *
 * Elsewhere, "holds the GIL" means on either build that the thread may run Python. */
#ifndef TN_GIL_H
#define TN_GIL_H

#include <Python.h>

#include "os/lock.h"

#ifdef Py_GIL_DISABLED

#define TN_HAS_GIL false

/* Creates a module that does not turn the GIL back on. */
static inline PyObject *tn_create_module(PyModuleDef *definition)
{
    PyObject *module = PyModule_Create(definition);
    if (module && PyUnstable_Module_SetGIL(module, Py_MOD_GIL_NOT_USED) != 0) {
        Py_CLEAR(module);
    }
    return module;
}

/* Stops counting the references to a new object that lasts as long as the process. Threads that
 * share an object otherwise take turns at its count. */
static inline void tn_make_immortal(PyObject *object)
{
    Py_SET_REFCNT(object, (Py_ssize_t)UINT32_MAX + 1);
}

/* tn_try_incref takes a reference through a pointer that is not one, unless the object is dying.
 * The object must have gone through tn_allow_try_incref. */
#define tn_allow_try_incref PyUnstable_EnableTryIncRef
#define tn_try_incref PyUnstable_TryIncRef

/* Only the thread that owns an object can read its count exactly. In any other, this is false. */
static inline bool tn_has_references(PyObject *object, Py_ssize_t count)
{
    return _Py_IsOwnedByCurrentThread(object) && Py_REFCNT(object) == count;
}

#else

#define TN_HAS_GIL true
#define tn_create_module PyModule_Create
#define tn_make_immortal(object) (void)(object)
#define tn_allow_try_incref(object) (void)(object)
#define tn_has_references(object, count) (Py_REFCNT(object) == (count))

static inline bool tn_try_incref(PyObject *object)
{
    return Py_REFCNT(object) > 0 && Py_NewRef(object);
}

#endif

/* These guard what the GIL would. Python cannot stop the holder, so os.fork finds the lock free. */

static inline void tn_lock_unless_gil(tn_spin_lock *lock)
{
    if (!TN_HAS_GIL) {
        tn_spin_acquire(lock);
    }
}

static inline void tn_unlock_unless_gil(tn_spin_lock *lock)
{
    if (!TN_HAS_GIL) {
        tn_spin_release(lock);
    }
}

/* Python 3.11 can collect garbage whenever an object is created, and these prevent that. Later
 * versions collect only between instructions. So a free-threaded one needs nothing, and must get
 * nothing, because the switch is shared by all threads. */

static inline bool tn_pause_collector(void)
{
    return TN_HAS_GIL && PyGC_Disable();
}

static inline void tn_resume_collector(bool paused)
{
    if (paused) {
        PyGC_Enable();
    }
}

#endif
