#include "python/temporaries.h"

#include "lines/frames.h"
#include "python/handle_type.h"
#include "python/numpy_hook.h"
#include "python/os/gil.h"

/* NumPy's own threshold. Below it, the checks cost more than the reuse saves. */
#define MIN_REUSED_SIZE (256 * 1024)

bool tn_may_be_temporary(PyObject *argument)
{
    PyObject *data = tn_has_references(argument, 2) ? tn_data_of(argument) : NULL;
    /* The handle has one reference to the data and this function another. So has each view. */
    bool sole = data && tn_has_references(data, 2) && tn_can_hold_a_result(data, MIN_REUSED_SIZE);
    Py_XDECREF(data);
    return sole;
}

uintptr_t tn_variables_of(PyFrameObject *frame)
{
    const tn_python *python = tn_own_python();
    if (!python || !frame) {
        return 0;
    }
    /* A frame object starts with f_back, and then points to the interpreter's frame. There, the
     * variables start at the first word after `owner`. */
    uintptr_t running = tn_innermost_frame(&(tn_reader){python, 0}, (uintptr_t)PyThreadState_Get());
    const uintptr_t *fields = (const uintptr_t *)((const char *)frame + python->object_size);
    size_t words = python->at.frame_owner / sizeof(void *) + 1;
    return fields[1] == running ? running + words * sizeof(void *) : 0;
}
