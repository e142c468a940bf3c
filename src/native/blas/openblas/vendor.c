#include "../routines.h"

bool tn_bind_vendor(void)
{
    return true; /* the loader has */
}

PyObject *tn_describe_vendor(void)
{
    return PyUnicode_FromString(BLAS(openblas_get_config)());
}
