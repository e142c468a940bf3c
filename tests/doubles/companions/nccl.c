/* A simulated NCCL, for one thread that drives all ranks. A collective is one piece of work on
 * every rank's stream. Where the real one would hang, this one refuses. */
#include "companion.h"

#include <nccl.h>
#include <string.h>

#define INTERNAL_ERROR ncclInternalError
#define MAX_GROUPED 128
#define ALL_REDUCE (-1) /* in place of a root */

typedef struct {
    uint64_t clique; /* shared by the ranks that were made together */
    int rank, ranks;
    CUcontext context;
} communicator;

/* One rank's part in a collective. */
typedef struct {
    communicator of;
    ncclDataType_t type;
    int root;
    size_t count;
    const void *send;
    void *receive;
    CUstream stream;
} part;

typedef struct {
    part parts[SIM_MAX_DEVICES]; /* by rank */
} collective;

static _Thread_local struct {
    int depth, count;
    ncclResult_t error;
    part parts[MAX_GROUPED];
} group;

/* Signed sums wrap, so they are the unsigned ones. */
#define TYPES(X)                                                                                   \
    X(ncclInt8, uint8_t)                                                                           \
    X(ncclUint8, uint8_t)                                                                          \
    X(ncclInt32, uint32_t)                                                                         \
    X(ncclUint32, uint32_t)                                                                        \
    X(ncclInt64, uint64_t)                                                                         \
    X(ncclUint64, uint64_t)                                                                        \
    X(ncclFloat16, _Float16)                                                                       \
    X(ncclFloat32, float)                                                                          \
    X(ncclFloat64, double)

static size_t width(ncclDataType_t type)
{
#define WIDTH(name, T) [name] = sizeof(T),
    static const size_t widths[] = {TYPES(WIDTH)};
    return type < SIM_LENGTH(widths) ? widths[type] : 0;
}

static void add(ncclDataType_t type, void *sum, const void *term, size_t count)
{
#define ADD(name, T)                                                                               \
    for (size_t i = 0; type == name && i < count; i++) {                                           \
        ((T *)sum)[i] += ((const T *)term)[i];                                                     \
    }
    TYPES(ADD)
}

/* Replaces its addresses with the host's. In a broadcast only the root's source is read. */
static bool reach_part(part *each)
{
    matrix send = vector(each->send, each->count, width(each->type));
    matrix receive = vector(each->receive, each->count, send.item);
    bool sends = each->root == ALL_REDUCE || each->root == each->of.rank;
    bool reached = (!sends || reach(each->of.context, &send)) && reach(each->of.context, &receive);
    each->send = send.data;
    each->receive = receive.data;
    return reached;
}

static CUresult run(const void *payload)
{
    collective work = *(const collective *)payload;
    part *parts = work.parts;
    for (int rank = 0; rank < parts->of.ranks; rank++) {
        if (!reach_part(&parts[rank])) {
            return CUDA_ERROR_ILLEGAL_ADDRESS;
        }
    }
    size_t size = parts->count * width(parts->type);
    if (size == 0) {
        return CUDA_SUCCESS;
    }
    part *first = &parts[parts->root == ALL_REDUCE ? 0 : parts->root];
    memmove(first->receive, first->send, size);
    for (int rank = 1; parts->root == ALL_REDUCE && rank < parts->of.ranks; rank++) {
        add(parts->type, first->receive, parts[rank].send, parts->count);
    }
    for (int rank = 0; rank < parts->of.ranks; rank++) {
        memmove(parts[rank].receive, first->receive, size);
    }
    return CUDA_SUCCESS;
}

static sim_stream *stream_of(const part *each)
{
    sim_stream *stream = sim_stream_in(each->of.context, each->stream);
    return stream && stream->context == each->of.context ? stream : NULL;
}

/* Takes each rank's earliest part that is left in the clique of `first`. */
static ncclResult_t match(part first, bool *taken, collective *found)
{
    for (int rank = 0; rank < first.of.ranks; rank++) {
        int i = 0;
        while (i < group.count && (taken[i] || group.parts[i].of.clique != first.of.clique ||
                                   group.parts[i].of.rank != rank)) {
            i++;
        }
        REQUIRE(i < group.count, ncclInvalidUsage,
                "a collective lacks a rank: call all of them between ncclGroupStart and "
                "ncclGroupEnd");
        part *each = &group.parts[i];
        REQUIRE(each->count == first.count && each->type == first.type && each->root == first.root,
                ncclInvalidUsage, "the ranks differ in their collective, count, type or root");
        REQUIRE(stream_of(each), ncclInvalidArgument,
                "a stream is stale, or not of its rank's device");
        taken[i] = true;
        found->parts[rank] = *each;
    }
    return ncclSuccess;
}

static ncclResult_t match_all(bool enqueue)
{
    bool taken[MAX_GROUPED] = {false};
    for (int i = 0; i < group.count; i++) {
        collective work = {0};
        if (taken[i]) {
            continue;
        }
        SIM_TRY(match(group.parts[i], taken, &work));
        sim_stream *streams[SIM_MAX_DEVICES];
        for (int rank = 0; rank < work.parts->of.ranks; rank++) {
            streams[rank] = stream_of(&work.parts[rank]);
        }
        _Static_assert(sizeof work <= SIM_PAYLOAD, "the payload is too large");
        if (enqueue) {
            sim_enqueue(streams, work.parts->of.ranks, run, &work, sizeof work);
        }
    }
    return ncclSuccess;
}

/* Ends a call. Outside any group, it queues all that was gathered, or nothing after an error. */
static ncclResult_t settle(ncclResult_t result)
{
    group.error = group.error ? group.error : result;
    if (group.depth > 0) {
        return result;
    }
    result = group.error ? group.error : match_all(false);
    result = result ? result : match_all(true);
    group.count = 0;
    group.error = ncclSuccess;
    return result;
}

static ncclResult_t gather(ncclComm_t handle, part each, bool valid)
{
    SIM_TRY(sim_admit_library(sim_call_name(), sim_owner(SIM_NCCL, handle), SIM_REPORTS_STICKY,
                              INTERNAL_ERROR));
    communicator *found = sim_find(SIM_NCCL, handle);
    REQUIRE(found, ncclInvalidArgument, "the communicator is stale");
    REQUIRE(valid && each.root < found->ranks, ncclInvalidArgument,
            "the root is not a rank, or the reduction is not ncclSum, which alone is modelled");
    REQUIRE(width(each.type), ncclInvalidArgument, "that type is not modelled");
    REQUIRE(group.count < MAX_GROUPED, ncclInvalidUsage, "so large a group is not modelled");
    each.of = *found;
    group.parts[group.count++] = each;
    REQUIRE(reach_part(&each), ncclInvalidArgument, "a buffer " UNREACHABLE);
    return ncclSuccess;
}

ncclResult_t ncclAllReduce(const void *send, void *receive, size_t count, ncclDataType_t type,
                           ncclRedOp_t reduction, ncclComm_t handle, cudaStream_t stream)
{
    SIM_LOCKED;
    part each = {{0}, type, ALL_REDUCE, count, send, receive, stream};
    return settle(gather(handle, each, reduction == ncclSum));
}

ncclResult_t ncclBroadcast(const void *send, void *receive, size_t count, ncclDataType_t type,
                           int root, ncclComm_t handle, cudaStream_t stream)
{
    SIM_LOCKED;
    part each = {{0}, type, root, count, send, receive, stream};
    return settle(gather(handle, each, root >= 0));
}

ncclResult_t ncclGroupStart(void)
{
    LIBRARY_CALL(sim_current(), 0);
    group.depth++;
    return ncclSuccess;
}

/* Even if it fails, the group is closed. */
ncclResult_t ncclGroupEnd(void)
{
    SIM_LOCKED;
    CUcontext subject = group.count ? group.parts->of.context : sim_current();
    int failure = sim_admit_library(__func__, subject, 0, INTERNAL_ERROR);
    REQUIRE(group.depth > 0, ncclInvalidUsage, "no group is open");
    group.depth--;
    return settle((ncclResult_t)failure);
}

/* Each rank retains its device's primary context. */
ncclResult_t ncclCommInitAll(ncclComm_t *handles, int ranks, const int *devices)
{
    static uint64_t cliques;
    LIBRARY_CALL(sim_current(), 0);
    REQUIRE(handles && ranks > 0, ncclInvalidArgument, "there must be at least one rank");
    CUdevice chosen[SIM_MAX_DEVICES];
    for (int rank = 0, seen = 0; rank < ranks; rank++) {
        CUdevice device = devices ? devices[rank] : rank;
        REQUIRE(sim_is_device(device), ncclUnhandledCudaError, "there is no such device");
        REQUIRE(!(seen >> device & 1), ncclInvalidUsage, "two ranks are on one device");
        seen |= 1 << device;
        chosen[rank] = device;
    }
    sim_start();
    for (int rank = 0; rank < ranks; rank++) {
        if (sim_retain(chosen[rank])) {
            while (rank--) {
                sim_release(chosen[rank]);
            }
            return ncclUnhandledCudaError;
        }
    }
    cliques++;
    for (int rank = 0; rank < ranks; rank++) {
        communicator made = {cliques, rank, ranks, sim_primary(chosen[rank])};
        handles[rank] = sim_create(SIM_NCCL, made.context, &made, sizeof made);
    }
    return ncclSuccess;
}

ncclResult_t ncclCommDestroy(ncclComm_t handle)
{
    LIBRARY_CALL(sim_owner(SIM_NCCL, handle), SIM_RELEASES);
    CUcontext context = sim_owner(SIM_NCCL, handle);
    REQUIRE(context, ncclInvalidArgument, "the communicator is stale");
    REQUIRE(group.depth == 0, ncclInvalidUsage, "a group is open");
    sim_destroy(SIM_NCCL, handle);
    sim_release(context->device);
    return ncclSuccess;
}

ncclResult_t ncclGetVersion(int *version)
{
    LIBRARY_CALL(NULL, 0);
    int major = (int)sim_setting("TENURE_SIM_LIBRARY_MAJOR", NCCL_MAJOR);
    *version = NCCL_VERSION(major, NCCL_MINOR, NCCL_PATCH);
    return ncclSuccess;
}

const char *ncclGetErrorString(ncclResult_t result)
{
    static const char *const texts[] = {
        [ncclSuccess] = "no error",
        [ncclUnhandledCudaError] = "unhandled cuda error",
        [ncclSystemError] = "unhandled system error",
        [ncclInternalError] = "internal error",
        [ncclInvalidArgument] = "invalid argument",
        [ncclInvalidUsage] = "invalid usage",
    };
    return result < SIM_LENGTH(texts) ? texts[result] : "unknown result code";
}
