/* Copies and memsets. A range that is wrong at the call is refused there. One that goes wrong
 * before the work runs, because its memory was freed, loses the context. */
#include "simulator.h"

#include <string.h>

typedef struct {
    void *address;
    bool pageable;
} end;

typedef struct {
    end to, from;
    size_t size;
} copy;

static end end_at(const void *address)
{
    return (end){(void *)address, sim_space_of(address) == SIM_PAGEABLE};
}

static void *bytes_at(end at, size_t size)
{
    if (at.pageable) {
        return sim_is_mapped(at.address, size) ? at.address : NULL;
    }
    return sim_resolve(NULL, at.address, size);
}

static CUresult run_copy(const void *payload)
{
    const copy *job = payload;
    void *to = bytes_at(job->to, job->size), *from = bytes_at(job->from, job->size);
    if (!to || !from) {
        return CUDA_ERROR_ILLEGAL_ADDRESS;
    }
    memcpy(to, from, job->size);
    bool up = sim_space_of(job->to.address) == SIM_DEVICE;
    if (up != (sim_space_of(job->from.address) == SIM_DEVICE)) {
        *(up ? &sim_bytes_uploaded : &sim_bytes_downloaded) += (long)job->size;
    }
    return CUDA_SUCCESS;
}

/* A pageable source is read now. All else, a pageable destination included, is touched late. */
static CUresult queue_copy(void *to, const void *from, size_t size, sim_stream *stream)
{
    SIM_TRY(sim_admit_work(stream));
    if (size == 0 || sim_is_capturing(stream)) {
        return CUDA_SUCCESS;
    }
    copy job = {end_at(to), end_at(from), size};
    if (!bytes_at(job.to, size) || !bytes_at(job.from, size)) {
        return CUDA_ERROR_INVALID_VALUE;
    }
    if ((uintptr_t)to - (uintptr_t)from < size || (uintptr_t)from - (uintptr_t)to < size) {
        return sim_unmodelled(sim_call_name(), "a copy between ranges that overlap");
    }
    if (job.from.pageable) {
        job.from.address = memcpy(sim_calloc(size), from, size);
    }
    SIM_ENQUEUE(stream, run_copy, job);
    if (job.from.pageable) {
        sim_bequeath(stream, job.from.address, size);
    }
    return CUDA_SUCCESS;
}

/* The stream, and either end, may be of any context. */
CUresult cuMemcpyAsync(CUdeviceptr to, CUdeviceptr from, size_t size, CUstream handle)
{
    SIM_CALL(sim_stream_context(handle), SIM_IN_CONTEXT);
    return queue_copy((void *)to, (void *)from, size, sim_stream_of(handle));
}

static CUresult copy_on_legacy(void *to, const void *from, size_t size, bool wait)
{
    CUcontext context = sim_current();
    SIM_TRY(queue_copy(to, from, size, &context->legacy));
    if (wait) {
        sim_run_to(context->legacy.last);
    }
    return context->sticky;
}

/* From pageable memory it returns once the source is staged, as a real one may. */
CUresult cuMemcpyHtoD(CUdeviceptr to, const void *from, size_t size)
{
    SIM_CALL(sim_current(), SIM_IN_CONTEXT);
    if (sim_space_of((void *)to) != SIM_DEVICE || sim_space_of(from) == SIM_DEVICE) {
        return CUDA_ERROR_INVALID_VALUE;
    }
    return copy_on_legacy((void *)to, from, size, sim_space_of(from) == SIM_PINNED);
}

CUresult cuMemcpyDtoH(void *to, CUdeviceptr from, size_t size)
{
    SIM_CALL(sim_current(), SIM_IN_CONTEXT);
    if (sim_space_of(to) == SIM_DEVICE || sim_space_of((void *)from) != SIM_DEVICE) {
        return CUDA_ERROR_INVALID_VALUE;
    }
    return copy_on_legacy(to, (void *)from, size, true);
}

typedef struct {
    CUcontext context;
    void *address;
    size_t size;
    unsigned char value;
} setting;

static CUresult run_memset(const void *payload)
{
    const setting *job = payload;
    void *bytes = sim_resolve(job->context, job->address, job->size);
    if (!bytes) {
        return CUDA_ERROR_ILLEGAL_ADDRESS;
    }
    memset(bytes, job->value, job->size);
    return CUDA_SUCCESS;
}

CUresult cuMemsetD8Async(CUdeviceptr address, unsigned char value, size_t size, CUstream handle)
{
    SIM_CALL(sim_stream_context(handle), SIM_IN_CONTEXT);
    sim_stream *stream = sim_stream_of(handle);
    SIM_TRY(sim_admit_work(stream));
    if (size == 0) {
        return CUDA_SUCCESS;
    }
    setting job = {stream->context, (void *)address, size, value};
    if (!sim_resolve(NULL, job.address, size)) {
        return CUDA_ERROR_INVALID_VALUE;
    }
    SIM_ENQUEUE(stream, run_memset, job);
    return CUDA_SUCCESS;
}
