#include "../blas/routines.h"

#include "os/library.h"

struct tn_mkl tn_mkl;

/* If MKL came from pip, the plugin's Python code has already loaded it. */
bool tn_bind_vendor(void)
{
    void *library = tn_library_open(TN_LIBRARY);
#define BIND(name) &&(*(void **)&tn_mkl.name = tn_library_symbol(library, #name))
    if (library FUNCTIONS(BIND)) {
        return true;
    }
    PyErr_Format(PyExc_ImportError, "%s. It comes with: pip install --upgrade mkl",
                 tn_library_error());
    return false;
}

PyObject *tn_describe_vendor(void)
{
    char text[256] = "";
    tn_mkl.MKL_Get_Version_String(text, sizeof text - 1);
    return PyUnicode_FromString(text);
}
