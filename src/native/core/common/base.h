/* What every layer uses. */
#ifndef TN_BASE_H
#define TN_BASE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define TN_MUST_CHECK __attribute__((warn_unused_result))

/* `unit` is a power of two. */
static inline size_t tn_round_up(size_t size, size_t unit)
{
    return (size + unit - 1) & ~(unit - 1);
}

static inline size_t tn_min(size_t a, size_t b)
{
    return a < b ? a : b;
}

#endif
