#include "moves.h"

#include <string.h>

#define INLINE static inline __attribute__((always_inline))

/* Makes the size a constant, so that each memcpy is an instruction or two. */
#define FOR_SIZE(size, function, ...)                                                              \
    ((size) == 1    ? function(__VA_ARGS__, 1)                                                     \
     : (size) == 2  ? function(__VA_ARGS__, 2)                                                     \
     : (size) == 4  ? function(__VA_ARGS__, 4)                                                     \
     : (size) == 8  ? function(__VA_ARGS__, 8)                                                     \
     : (size) == 16 ? function(__VA_ARGS__, 16)                                                    \
                    : function(__VA_ARGS__, (size)))

INLINE void copy(const char *from, char *to, ptrdiff_t from_stride, ptrdiff_t to_stride,
                 ptrdiff_t count, size_t size)
{
    for (ptrdiff_t i = 0; i < count; i++) {
        memcpy(to + i * to_stride, from + i * from_stride, size);
    }
}

void tn_copy(char *const data[2], const ptrdiff_t strides[2], ptrdiff_t count, size_t size)
{
    if (strides[0] == (ptrdiff_t)size && strides[1] == (ptrdiff_t)size) {
        memcpy(data[1], data[0], (size_t)count * size);
    } else {
        FOR_SIZE(size, copy, data[0], data[1], strides[0], strides[1], count);
    }
}

/* It masks the address, because a branch on random conditions costs five times as much. */
INLINE void choose(char *const data[4], const ptrdiff_t strides[4], ptrdiff_t count, size_t size)
{
    const char *condition = data[0], *yes = data[1], *no = data[2];
    char *to = data[3];
    const ptrdiff_t step[] = {strides[0], strides[1], strides[2], strides[3]};
    for (; count > 0; count--, condition += step[0], yes += step[1], no += step[2], to += step[3]) {
        uintptr_t mask = -(uintptr_t)(*condition != 0);
        memcpy(to, (const char *)(((uintptr_t)yes & mask) | ((uintptr_t)no & ~mask)), size);
    }
}

/* For contiguous operands and scalars, the compiler turns these loops into vector instructions. */
#define DEFINE_BLEND(name, type)                                                                   \
    static void name(char *const data[4], const ptrdiff_t strides[4], ptrdiff_t count)             \
    {                                                                                              \
        const unsigned char *restrict condition = (const unsigned char *)data[0];                  \
        const type *restrict yes = (const type *)data[1], *restrict no = (const type *)data[2];    \
        type *restrict to = (type *)data[3];                                                       \
        if (strides[1] && strides[2]) {                                                            \
            BLEND(type, yes[i], no[i])                                                             \
        } else if (strides[1]) {                                                                   \
            BLEND(type, yes[i], *no)                                                               \
        } else if (strides[2]) {                                                                   \
            BLEND(type, *yes, no[i])                                                               \
        } else {                                                                                   \
            BLEND(type, *yes, *no)                                                                 \
        }                                                                                          \
    }
#define BLEND(type, yes, no)                                                                       \
    for (ptrdiff_t i = 0; i < count; i++) {                                                        \
        to[i] = (type)((no) ^ (((yes) ^ (no)) & (type)(int8_t)-(condition[i] != 0)));              \
    }

DEFINE_BLEND(blend_1, uint8_t)
DEFINE_BLEND(blend_4, uint32_t)
DEFINE_BLEND(blend_8, uint64_t)

static bool is_blendable(const char *data, ptrdiff_t stride, size_t size)
{
    return (stride == 0 || stride == (ptrdiff_t)size) && (uintptr_t)data % size == 0;
}

void tn_choose(char *const data[4], const ptrdiff_t strides[4], ptrdiff_t count, size_t size)
{
    bool blends = strides[0] == 1 && (size == 1 || size == 4 || size == 8);
    for (int i = 1; i < 4; i++) {
        blends = blends && is_blendable(data[i], strides[i], size);
    }
    if (blends) {
        (size == 1 ? blend_1 : size == 4 ? blend_4 : blend_8)(data, strides, count);
    } else {
        FOR_SIZE(size, choose, data, strides, count);
    }
}
