/* Kept to what C and CUDA C++ share, so that the simulated driver runs this very source. */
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
