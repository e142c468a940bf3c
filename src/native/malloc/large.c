#include "large.h"

#include "os/cancel.h"
#include "os/next.h"

#include <errno.h>
#include <string.h>

tn_word *_Atomic tn_leaves[TN_LEVEL_SIZE];
const tn_malloc_backend *_Atomic tn_backend;
_Thread_local int tn_depth;

/* A leaf is obtained before the core is called, since a block that has moved cannot be put back if
 * there is then no memory to record it. Unused leaves wait here, one for each concurrent request.
 */
#define SPARE_LEAVES 64
static tn_word *_Atomic spare_leaves[SPARE_LEAVES];

atomic_size_t tn_large_total;

/* A block that was freed while this thread could not call the core. */
typedef struct deferred {
    void *block;
    struct deferred *next;
} deferred;

static _Thread_local deferred *deferred_frees;

/* The core makes system calls, but malloc must not be a cancellation point, and free must not
 * change errno. */
static _Thread_local int caller_errno, caller_cancel_state;

void tn_enter_core(void)
{
    if (tn_depth++ == 0) {
        caller_errno = errno;
        caller_cancel_state = tn_forbid_cancellation();
    }
}

void tn_leave_core(void)
{
    if (tn_depth == 1) {
        for (deferred *each; (each = deferred_frees); tn_next.free(each)) {
            deferred_frees = each->next;
            tn_backend->free(each->block);
        }
        tn_restore_cancellation(caller_cancel_state);
        errno = caller_errno;
    }
    tn_depth--;
}

/* Returns NULL without memory. */
static tn_word *begin_request(void)
{
    tn_enter_core();
    tn_word *leaf = NULL;
    for (int each = 0; each < SPARE_LEAVES && !leaf; each++) {
        leaf = atomic_exchange(&spare_leaves[each], NULL);
    }
    return leaf ? leaf : tn_next.calloc(TN_LEVEL_SIZE, sizeof *leaf);
}

/* Records the block, unless `data` is NULL, and returns `data`. */
static void *end_request(tn_word *spare, void *data, size_t size, uint64_t flags)
{
    if (data) {
        tn_word *leaf = NULL;
        if (atomic_compare_exchange_strong(tn_leaf_for(data), &leaf, spare)) {
            leaf = spare;
            spare = NULL;
        }
        *tn_word_in(leaf, data) = size << TN_SPAN_BITS | (uintptr_t)data % TN_LARGE_SIZE | flags;
        tn_large_total += size;
    }
    for (int each = 0; each < SPARE_LEAVES && spare; each++) {
        spare = atomic_exchange(&spare_leaves[each], spare);
    }
    tn_next.free(spare);
    tn_leave_core();
    errno = data ? errno : ENOMEM;
    return data;
}

static tn_word *word_of(const void *data)
{
    return tn_word_in(*tn_leaf_for(data), data);
}

/* Removes a block from the table, and returns its word. */
static uint64_t forget(const void *data)
{
    uint64_t word = atomic_exchange(word_of(data), 0);
    tn_large_total -= word >> TN_SPAN_BITS;
    return word;
}

void *tn_large_allocate(size_t size, size_t alignment, bool zeroed)
{
    size_t padding = alignment > TN_MALLOC_ALIGNMENT ? alignment - TN_MALLOC_ALIGNMENT : 0;
    tn_word *spare = begin_request();
    char *block =
        spare && size <= SIZE_MAX - padding ? tn_backend->allocate(size + padding, zeroed) : NULL;
    char *data = padding ? (char *)tn_round_up((uintptr_t)block, alignment) : block;
    if (data != block) {
        ((void **)data)[-1] = block;
    }
    return end_request(spare, data, size, data != block ? TN_SHIFTED : 0);
}

void *tn_large_reallocate(void *data, size_t size)
{
    if (*word_of(data) & TN_SHIFTED) {
        void *moved = tn_large_allocate(size, 0, false);
        if (moved) {
            memcpy(moved, data, tn_min(size, tn_large_size(data)));
            tn_large_free(data);
        }
        return moved;
    }
    tn_word *spare = begin_request();
    /* Another thread may get the old address as soon as the block has moved. */
    uint64_t word = forget(data);
    void *resized = spare ? tn_backend->reallocate(data, size) : NULL;
    if (!resized) {
        *word_of(data) = word;
        tn_large_total += word >> TN_SPAN_BITS;
    }
    return end_request(spare, resized, size, 0);
}

void tn_large_free(void *data)
{
    void *block = forget(data) & TN_SHIFTED ? ((void **)data)[-1] : data;
    tn_enter_core();
    if (tn_depth == 1) {
        tn_backend->free(block);
    } else {
        /* The list is not kept in the blocks, because a child may still share them with its
         * parent. Without memory for it, the block is lost. */
        deferred *new = tn_next.malloc(sizeof *new);
        if (new) {
            *new = (deferred){block, deferred_frees};
            deferred_frees = new;
        }
    }
    tn_leave_core();
}

void tn_large_trim(void)
{
    if (tn_is_for_core(TN_LARGE_SIZE)) {
        tn_enter_core();
        tn_backend->trim();
        tn_leave_core();
    }
}
