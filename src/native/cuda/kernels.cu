/* This uses only what C and CUDA C++ have in common, so that the simulated driver can compile it
 * too. */
#ifdef __cplusplus
#define KERNEL extern "C" __global__ void
#else
#define KERNEL static void
#endif

/* Sets `count` items of `width` bytes (1, 2, 4, 8 or 16) to the little-endian value `high:low`. */
KERNEL tn_fill(void *data, unsigned long long count, unsigned int width, unsigned long long low,
               unsigned long long high)
{
    unsigned long long stride = (unsigned long long)gridDim.x * blockDim.x;
    unsigned long long i = (unsigned long long)blockIdx.x * blockDim.x + threadIdx.x;
    for (; i < count; i += stride) {
        if (width == 1) {
            ((unsigned char *)data)[i] = (unsigned char)low;
        } else if (width == 2) {
            ((unsigned short *)data)[i] = (unsigned short)low;
        } else if (width == 4) {
            ((unsigned int *)data)[i] = (unsigned int)low;
        } else if (width == 8) {
            ((unsigned long long *)data)[i] = low;
        } else {
            ((unsigned long long *)data)[2 * i] = low;
            ((unsigned long long *)data)[2 * i + 1] = high;
        }
    }
}

/* Zeros what lies above the diagonal, or below it, in `count` square matrices in C order. An item
 * is `words` 32-bit words. */
KERNEL tn_clear_triangle(unsigned int *data, unsigned long long count, unsigned long long side,
                         unsigned int words, unsigned int above)
{
    unsigned long long stride = (unsigned long long)gridDim.x * blockDim.x;
    unsigned long long i = (unsigned long long)blockIdx.x * blockDim.x + threadIdx.x;
    for (; i < count * side * side * words; i += stride) {
        unsigned long long row = i / words / side % side, column = i / words % side;
        if (above ? column > row : column < row) {
            data[i] = 0;
        }
    }
}

/* If any of `count` bytes is not `expected`, stores the offset of one such in `*found`. */
KERNEL tn_check_bytes(const unsigned char *data, unsigned long long count, unsigned int expected,
                      unsigned long long *found)
{
    unsigned long long stride = (unsigned long long)gridDim.x * blockDim.x;
    unsigned long long i = (unsigned long long)blockIdx.x * blockDim.x + threadIdx.x;
    for (; i < count; i += stride) {
        if (data[i] != expected) {
            *found = i;
        }
    }
}
