#include "maths.h"

#include <complex.h>
#include <math.h>
#include <string.h>

#define AT(m, row, column) ((T *)(m).data)[(row) + (column) * (m).leading]
#define CONJUGATE(x) _Generic((x), float complex: conjf(x), double complex: conj(x), default: (x))

#define T float
#define NAME(name) name##_s
#include "maths_of_type.h"

#define T double
#define NAME(name) name##_d
#include "maths_of_type.h"

#define T float complex
#define NAME(name) name##_c
#include "maths_of_type.h"

#define T double complex
#define NAME(name) name##_z
#include "maths_of_type.h"

const maths *maths_of(cudaDataType type)
{
    if (type == CUDA_R_32F || type == CUDA_R_64F) {
        return type == CUDA_R_32F ? &maths_s : &maths_d;
    }
    return type == CUDA_C_32F ? &maths_c : &maths_z;
}
