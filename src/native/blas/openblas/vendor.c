#include "../routines.h"

bool tn_bind_vendor(void)
{
    return true; /* the dynamic loader has bound it already */
}

PyObject *tn_describe_vendor(void)
{
    return PyUnicode_FromString(BLAS(openblas_get_config)());
}
