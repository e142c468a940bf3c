/* A file of the user's that Tenure has open, and that the program cannot close. `File` in
 * src/tenure/_util/user_files.py documents the methods. */
#ifndef TN_FILE_TYPE_H
#define TN_FILE_TYPE_H

#include <Python.h>

#include "common/base.h"

TN_MUST_CHECK bool tn_register_files(PyObject *module);

#endif
