/* What the simulated cuBLAS, cuSOLVER, NCCL and NVML share. Each links against the simulated
 * driver, and uses its lock, its handles and its queue. */
#ifndef COMPANION_H
#define COMPANION_H

#include "simulator.h"

#include <library_types.h>

/* Starts a call. The file defines INTERNAL_ERROR as its library's status of that meaning. */
#define LIBRARY_CALL(subject, traits)                                                              \
    SIM_LOCKED;                                                                                    \
    SIM_TRY(sim_admit_library(__func__, subject, traits, INTERNAL_ERROR))

/* A status says too little, so a refusal also gives its reason on standard error. */
#define REQUIRE(condition, status, reason)                                                         \
    do {                                                                                           \
        if (!(condition)) {                                                                        \
            sim_complain("%s: %s", sim_call_name(), reason);                                       \
            return status;                                                                         \
        }                                                                                          \
    } while (0)

#define UNREACHABLE                                                                                \
    "is misaligned, or is not all in one allocation of its device or of pinned memory"

#define SCRATCH_ALIGNMENT 256

/* Each library has its own copy of what follows. */
#pragma GCC visibility push(hidden)

/* A matrix in column order. A vector, or a run of bytes, is one column. */
typedef struct {
    void *data;
    int64_t rows, columns, leading;
    size_t item;
} matrix;

static inline matrix vector(const void *data, size_t count, size_t item)
{
    return (matrix){(void *)data, (int64_t)count, 1, count ? (int64_t)count : 1, item};
}

static inline bool is_well_shaped(matrix each)
{
    return each.rows >= 0 && each.columns >= 0 && each.leading >= each.rows && each.leading >= 1;
}

/* The bytes from its first item to the end of its last; SIZE_MAX if they are too many to count. */
size_t extent(matrix each);

/* Replaces its address with the host's. False if work on `context` could not touch it all. */
bool reach(CUcontext context, matrix *each);

static inline bool is_reachable(CUcontext context, matrix each)
{
    return reach(context, &each);
}

/* Overwrites scratch, which may be pageable if it is `on_host`. False if it is out of reach. */
bool scribble(CUcontext context, matrix scratch, bool on_host);

/* 0 for any type but float32, float64 and their complex forms. */
size_t item_size(cudaDataType type);

/* False for an unknown property. TENURE_SIM_LIBRARY_MAJOR replaces the major. */
bool get_property(libraryPropertyType property, int *value, int major, int minor, int patch);

#pragma GCC visibility pop

#endif
