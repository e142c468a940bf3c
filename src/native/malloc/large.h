/* The large blocks, which come from the core.
 *
 * Every free must ask whether its pointer is one of them. The answer cannot be in a header before
 * the data, which may be on disk. So a table has one word for each 64 KiB of addresses, which is
 * enough because no two large blocks can start that close together. Reading it takes no lock. */
#ifndef TN_LARGE_H
#define TN_LARGE_H

#include "common/preload.h"

#include <stdatomic.h>

#define TN_SPAN_BITS 16
#define TN_LARGE_SIZE ((size_t)1 << TN_SPAN_BITS)

/* The table has two levels, which together cover addresses of 48 bits. */
#define TN_LEVEL_BITS 16
#define TN_LEVEL_SIZE ((size_t)1 << TN_LEVEL_BITS)

/* A word holds the block's size, above the low bits of its address. It is 0 if there is no block.
 * TN_SHIFTED marks an address that was rounded up for alignment. */
typedef _Atomic uint64_t tn_word;
#define TN_SHIFTED ((uint64_t)1)

extern tn_word *_Atomic tn_leaves[TN_LEVEL_SIZE];

static inline tn_word *_Atomic *tn_leaf_for(const void *data)
{
    return &tn_leaves[((uintptr_t)data >> (TN_SPAN_BITS + TN_LEVEL_BITS)) % TN_LEVEL_SIZE];
}

static inline tn_word *tn_word_in(tn_word *leaf, const void *data)
{
    return &leaf[((uintptr_t)data >> TN_SPAN_BITS) % TN_LEVEL_SIZE];
}

/* Returns the size of the large block at `data`, or 0 for any other pointer. */
static inline size_t tn_large_size(const void *data)
{
    tn_word *leaf = atomic_load_explicit(tn_leaf_for(data), memory_order_acquire);
    uint64_t word = leaf ? atomic_load_explicit(tn_word_in(leaf, data), memory_order_relaxed) : 0;
    return (word ^ (uintptr_t)data) % TN_LARGE_SIZE <= TN_SHIFTED ? word >> TN_SPAN_BITS : 0;
}

/* The bytes in all the large blocks. */
extern atomic_size_t tn_large_total;

/* NULL until the core is ready, and for good in a process that is not Python. */
extern const tn_malloc_backend *_Atomic tn_backend;

/* Above 0 while this thread may hold one of the core's locks: during a request, and during a fork,
 * when other libraries' handlers run. */
extern _Thread_local int tn_depth;

/* Whether a request goes to the core. */
static inline bool tn_is_for_core(size_t size)
{
    return __builtin_expect(size >= TN_LARGE_SIZE, 0) && tn_backend && !tn_depth;
}

/* These bracket the time in which a thread may hold a lock of the core. */
void tn_enter_core(void);
void tn_leave_core(void);

/* Both need tn_is_for_core(size). On failure they return NULL and set errno, and an old block is
 * unchanged. `alignment` is a power of two, or 0. */
TN_MUST_CHECK void *tn_large_allocate(size_t size, size_t alignment, bool zeroed);
TN_MUST_CHECK void *tn_large_reallocate(void *data, size_t size);

void tn_large_free(void *data);
void tn_large_trim(void);

#endif
