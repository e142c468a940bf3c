/* Streams, events and the ways to wait. Work never points back at a stream or an event, so either
 * can be destroyed, and an event recorded again, with no effect on what is already queued. */
#include "simulator.h"

/* One query of unfinished work in this many lets it run, so that polling ends. */
#define QUERY_ODDS 8

/* Its latest record. */
typedef struct {
    sim_mark mark;
    const sim_stream *captured_on; /* NULL unless that was part of a capture */
} sim_event;

static _Thread_local sim_stream per_thread[SIM_MAX_DEVICES];
static long waits;

long sim_count_waits(void)
{
    return waits;
}

sim_stream *sim_stream_in(CUcontext context, CUstream handle)
{
    if (handle && handle != CU_STREAM_LEGACY && handle != CU_STREAM_PER_THREAD) {
        return sim_find(SIM_STREAM, handle);
    }
    if (!context || handle != CU_STREAM_PER_THREAD) {
        return context ? &context->legacy : NULL;
    }
    sim_stream *stream = &per_thread[context->device];
    stream->context = context;
    stream->ordering = SIM_BLOCKING;
    return stream;
}

sim_stream *sim_stream_of(CUstream handle)
{
    return sim_stream_in(sim_current(), handle);
}

CUcontext sim_stream_context(CUstream handle)
{
    sim_stream *stream = sim_stream_of(handle);
    return stream ? stream->context : NULL;
}

static CUresult wait_for(sim_mark mark, CUcontext context)
{
    waits += !sim_is_done(mark);
    sim_run_to(mark);
    return context->sticky;
}

/* What it lets run ends just after the answer, so a first query of queued work is NOT_READY. */
static CUresult query(sim_mark mark)
{
    if (sim_is_done(mark)) {
        return CUDA_SUCCESS;
    }
    if (sim_random() % QUERY_ODDS == 0) {
        sim_run_to(mark);
    }
    return CUDA_ERROR_NOT_READY;
}

static CUresult admit_stream_wait(const sim_stream *stream)
{
    SIM_TRY(sim_admit_work(stream));
    return sim_forbid_capture(stream, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
}

static CUresult admit_event_wait(const sim_event *event)
{
    if (event && event->captured_on) {
        sim_forbid_capture(event->captured_on, CUDA_ERROR_CAPTURED_EVENT);
        return CUDA_ERROR_CAPTURED_EVENT;
    }
    return event ? CUDA_SUCCESS : CUDA_ERROR_INVALID_HANDLE;
}

CUresult cuCtxSynchronize(void)
{
    SIM_CALL(sim_current(), SIM_IN_CONTEXT);
    SIM_TRY(sim_admit_context_wait(sim_current()));
    waits += sim_run_context(sim_current());
    return sim_current()->sticky;
}

CUresult cuStreamCreate(CUstream *handle, unsigned int flags)
{
    SIM_CALL(sim_current(), SIM_IN_CONTEXT);
    if (flags & ~(unsigned)CU_STREAM_NON_BLOCKING) {
        return CUDA_ERROR_INVALID_VALUE;
    }
    sim_stream made = {sim_current(), flags ? SIM_NON_BLOCKING : SIM_BLOCKING, {0}};
    *handle = sim_create(SIM_STREAM, made.context, &made, sizeof made);
    return CUDA_SUCCESS;
}

CUresult cuStreamDestroy(CUstream handle)
{
    SIM_CALL(sim_owner(SIM_STREAM, handle), SIM_IN_CONTEXT | SIM_RELEASES);
    return sim_destroy(SIM_STREAM, handle) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_HANDLE;
}

CUresult cuStreamQuery(CUstream handle)
{
    SIM_CALL(sim_stream_context(handle), SIM_IN_CONTEXT | SIM_UNSAFE);
    sim_stream *stream = sim_stream_of(handle);
    SIM_TRY(admit_stream_wait(stream));
    return query(stream->last);
}

CUresult cuStreamSynchronize(CUstream handle)
{
    SIM_CALL(sim_stream_context(handle), SIM_IN_CONTEXT | SIM_UNSAFE);
    sim_stream *stream = sim_stream_of(handle);
    SIM_TRY(admit_stream_wait(stream));
    return wait_for(stream->last, stream->context);
}

/* The event may be of any context. One that was never recorded holds nothing up. No wait crosses
 * the edge of a capture: a real stream would join it, which spoils it unless it is joined back. */
CUresult cuStreamWaitEvent(CUstream handle, CUevent event, unsigned int flags)
{
    SIM_CALL(sim_stream_context(handle), SIM_IN_CONTEXT);
    sim_stream *stream = sim_stream_of(handle);
    sim_event *recorded = sim_find(SIM_EVENT, event);
    if (!stream || !recorded) {
        return CUDA_ERROR_INVALID_HANDLE;
    }
    if (flags) {
        return sim_unmodelled(__func__, "a flag such as CU_EVENT_WAIT_EXTERNAL");
    }
    SIM_TRY(sim_admit_work(stream));
    if (recorded->captured_on == stream && sim_is_capturing(stream)) {
        return CUDA_SUCCESS;
    }
    SIM_TRY(sim_forbid_capture(stream, CUDA_ERROR_STREAM_CAPTURE_ISOLATION));
    SIM_TRY(admit_event_wait(recorded));
    sim_enqueue_point(stream, recorded->mark);
    return CUDA_SUCCESS;
}

CUresult cuEventCreate(CUevent *event, unsigned int flags)
{
    SIM_CALL(sim_current(), SIM_IN_CONTEXT);
    if (flags & CU_EVENT_INTERPROCESS) {
        return sim_unmodelled(__func__, "CU_EVENT_INTERPROCESS");
    }
    if (flags & ~(unsigned)(CU_EVENT_BLOCKING_SYNC | CU_EVENT_DISABLE_TIMING)) {
        return CUDA_ERROR_INVALID_VALUE;
    }
    *event = sim_create(SIM_EVENT, sim_current(), &(sim_event){0}, sizeof(sim_event));
    return CUDA_SUCCESS;
}

CUresult cuEventDestroy(CUevent event)
{
    SIM_CALL(sim_owner(SIM_EVENT, event), SIM_IN_CONTEXT | SIM_RELEASES);
    return sim_destroy(SIM_EVENT, event) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_HANDLE;
}

CUresult cuEventRecord(CUevent event, CUstream handle)
{
    SIM_CALL(sim_stream_context(handle), SIM_IN_CONTEXT);
    sim_stream *stream = sim_stream_of(handle);
    if (!stream || sim_owner(SIM_EVENT, event) != stream->context) {
        return CUDA_ERROR_INVALID_HANDLE;
    }
    SIM_TRY(sim_admit_work(stream));
    bool captured = sim_is_capturing(stream);
    if (!captured) {
        sim_enqueue_point(stream, (sim_mark){0});
    }
    *(sim_event *)sim_find(SIM_EVENT, event) = (sim_event){stream->last, captured ? stream : NULL};
    return CUDA_SUCCESS;
}

/* Alone among these, cuda.h does not list INVALID_CONTEXT for it: it needs no current context. */
CUresult cuEventQuery(CUevent event)
{
    SIM_CALL(sim_owner(SIM_EVENT, event), SIM_REPORTS_STICKY | SIM_UNSAFE);
    sim_event *recorded = sim_find(SIM_EVENT, event);
    SIM_TRY(admit_event_wait(recorded));
    return query(recorded->mark);
}

CUresult cuEventSynchronize(CUevent event)
{
    SIM_CALL(sim_owner(SIM_EVENT, event), SIM_IN_CONTEXT | SIM_UNSAFE);
    sim_event *recorded = sim_find(SIM_EVENT, event);
    SIM_TRY(admit_event_wait(recorded));
    return wait_for(recorded->mark, sim_owner(SIM_EVENT, event));
}

typedef struct {
    CUhostFn function;
    void *argument;
} host_call;

static CUresult run_host_call(const void *payload)
{
    const host_call *job = payload;
    job->function(job->argument);
    return CUDA_SUCCESS;
}

CUresult cuLaunchHostFunc(CUstream handle, CUhostFn function, void *argument)
{
    SIM_CALL(sim_stream_context(handle), SIM_IN_CONTEXT);
    sim_stream *stream = sim_stream_of(handle);
    SIM_TRY(sim_admit_work(stream));
    host_call job = {function, argument};
    SIM_ENQUEUE(stream, run_host_call, job);
    return CUDA_SUCCESS;
}
