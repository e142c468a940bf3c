#include "rows.h"

#include "faults.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

/* Returns the bytes that were moved, which are fewer only at the file's end; or minus an errno. */
static ssize_t move(int file, bool writes, char *data, size_t size, off_t offset)
{
    size_t done = 0;
    while (done < size) {
        ssize_t count = writes ? pwrite(file, data + done, size - done, offset + (off_t)done)
                               : pread(file, data + done, size - done, offset + (off_t)done);
        if (count == 0) {
            break;
        }
        if (count < 0 && errno != EINTR) {
            return -errno;
        }
        done += count > 0 ? (size_t)count : 0;
    }
    return (ssize_t)done;
}

static ssize_t move_all(int file, bool writes, const Py_buffer *view, off_t offset, off_t step)
{
    bool joined = view->ndim != 2 || view->shape[1] * view->itemsize == step;
    ssize_t width = joined ? view->len : view->shape[1] * view->itemsize, done = 0;
    for (; done < view->len; done += width, offset += step) {
        ssize_t count = move(file, writes, (char *)view->buf + done, (size_t)width, offset);
        if (count < width) {
            return count < 0 ? count : done + count;
        }
    }
    return done;
}

PyObject *tn_move_rows(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    int given, writes;
    PyObject *rows;
    long offset, step;
    Py_buffer view;
    if (!PyArg_ParseTuple(arguments, "ipOll", &given, &writes, &rows, &offset, &step) ||
        PyObject_GetBuffer(rows, &view, writes ? PyBUF_CONTIG_RO : PyBUF_CONTIG) != 0) {
        return NULL;
    }
    /* Were the caller's closed meanwhile, as after a second Ctrl-C, it could become another file.
     */
    int file = fcntl(given, F_DUPFD_CLOEXEC, 0);
    ssize_t result = -errno;
    if (file >= 0) {
        PyThreadState *thread = PyEval_SaveThread();
        result = writes && tn_fault_due() ? -ENOSPC : move_all(file, writes, &view, offset, step);
        (void)close(file);
        PyEval_RestoreThread(thread);
    }
    PyBuffer_Release(&view);
    errno = result < 0 ? (int)-result : 0;
    return result < 0 ? PyErr_SetFromErrno(PyExc_OSError) : PyLong_FromSsize_t(result);
}
