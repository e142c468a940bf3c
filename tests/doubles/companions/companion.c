#include "companion.h"

#include <string.h>

/* As a float of any width it is a NaN, so a result that has met it cannot pass for right. */
#define SCRIBBLE 0xFF

size_t extent(matrix each)
{
    size_t size;
    if (each.rows == 0 || each.columns == 0) {
        return 0;
    }
    bool overflows = __builtin_mul_overflow(each.columns - 1, each.leading, &size) ||
                     __builtin_add_overflow(size, each.rows, &size) ||
                     __builtin_mul_overflow(size, each.item, &size);
    return overflows ? SIZE_MAX : size;
}

bool reach(CUcontext context, matrix *each)
{
    size_t size = extent(*each);
    return size == 0 || ((uintptr_t)each->data % each->item == 0 &&
                         (each->data = sim_resolve(context, each->data, size)));
}

bool scribble(CUcontext context, matrix scratch, bool on_host)
{
    size_t size = extent(scratch);
    if (size == 0) {
        return true;
    }
    bool pageable = on_host && sim_space_of(scratch.data) == SIM_PAGEABLE;
    if (pageable ? !sim_is_mapped(scratch.data, size) : !reach(context, &scratch)) {
        return false;
    }
    memset(scratch.data, SCRIBBLE, size);
    return true;
}

size_t item_size(cudaDataType type)
{
    switch (type) {
    case CUDA_R_32F:
        return 4;
    case CUDA_R_64F:
    case CUDA_C_32F:
        return 8;
    case CUDA_C_64F:
        return 16;
    default:
        return 0;
    }
}

bool get_property(libraryPropertyType property, int *value, int major, int minor, int patch)
{
    if (!value || property > PATCH_LEVEL) {
        return false;
    }
    major = (int)sim_setting("TENURE_SIM_LIBRARY_MAJOR", major);
    *value = property == MAJOR_VERSION ? major : property == MINOR_VERSION ? minor : patch;
    return true;
}
