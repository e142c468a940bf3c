/* Stream capture, for the calls that it forbids. Captured work is dropped: there are no graphs. */
#include "simulator.h"

#include <pthread.h>

typedef struct {
    const sim_stream *stream; /* NULL while the slot is free */
    CUcontext context;
    bool blocking, spoiled;
    CUstreamCaptureMode mode;
    pthread_t thread;
} capture;

static capture captures[8];
static _Thread_local CUstreamCaptureMode thread_mode = CU_STREAM_CAPTURE_MODE_GLOBAL;

#define EACH_CAPTURE(each)                                                                         \
    for (capture *each = captures; each < captures + SIM_LENGTH(captures); each++)

static capture *capture_on(const sim_stream *stream)
{
    EACH_CAPTURE(each)
    {
        if (each->stream == stream) {
            return each;
        }
    }
    return NULL;
}

bool sim_is_capturing(const sim_stream *stream)
{
    return capture_on(stream) != NULL;
}

typedef bool conflict(const capture *each, const void *subject);

static bool is_on(const capture *each, const void *stream)
{
    return each->stream == stream;
}

static bool is_in(const capture *each, const void *context)
{
    return each->context == context;
}

static bool orders_with(const capture *each, const void *subject)
{
    const sim_stream *stream = subject;
    return stream->ordering == SIM_LEGACY && each->blocking && each->context == stream->context;
}

static bool binds_this_thread(const capture *each, const void *unused)
{
    (void)unused;
    if (pthread_equal(each->thread, pthread_self())) {
        return thread_mode != CU_STREAM_CAPTURE_MODE_RELAXED &&
               each->mode != CU_STREAM_CAPTURE_MODE_RELAXED;
    }
    return thread_mode == CU_STREAM_CAPTURE_MODE_GLOBAL &&
           each->mode == CU_STREAM_CAPTURE_MODE_GLOBAL;
}

/* Gives `error` if any capture conflicts with the call, and spoils each that does. */
static CUresult spoil(conflict *conflicts, const void *subject, CUresult error)
{
    CUresult result = CUDA_SUCCESS;
    EACH_CAPTURE(each)
    {
        if (each->stream && conflicts(each, subject)) {
            each->spoiled = true;
            result = error;
        }
    }
    return result;
}

CUresult sim_admit_unsafe(void)
{
    return spoil(binds_this_thread, NULL, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
}

CUresult sim_admit_context_wait(CUcontext context)
{
    return spoil(is_in, context, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
}

CUresult sim_admit_work(const sim_stream *stream)
{
    if (!stream) {
        return CUDA_ERROR_INVALID_HANDLE;
    }
    const capture *own = capture_on(stream);
    return own && own->spoiled ? CUDA_ERROR_STREAM_CAPTURE_INVALIDATED
                               : spoil(orders_with, stream, CUDA_ERROR_STREAM_CAPTURE_IMPLICIT);
}

CUresult sim_forbid_capture(const sim_stream *stream, CUresult error)
{
    return spoil(is_on, stream, error);
}

CUresult cuStreamBeginCapture(CUstream handle, CUstreamCaptureMode mode)
{
    SIM_CALL(sim_stream_context(handle), SIM_IN_CONTEXT);
    const sim_stream *stream = sim_stream_of(handle);
    if (!stream || stream->ordering == SIM_LEGACY) {
        return stream ? CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED : CUDA_ERROR_INVALID_HANDLE;
    }
    if (capture_on(stream)) {
        return CUDA_ERROR_ILLEGAL_STATE;
    }
    capture *slot = capture_on(NULL);
    if (!slot) {
        return sim_unmodelled(__func__, "more than 8 captures at once");
    }
    bool blocking = stream->ordering == SIM_BLOCKING;
    *slot = (capture){stream, stream->context, blocking, false, mode, pthread_self()};
    return CUDA_SUCCESS;
}

CUresult cuStreamEndCapture(CUstream handle, CUgraph *graph)
{
    SIM_CALL(sim_stream_context(handle), SIM_IN_CONTEXT | SIM_RELEASES);
    const sim_stream *stream = sim_stream_of(handle);
    capture *own = stream ? capture_on(stream) : NULL;
    if (!own) {
        return stream ? CUDA_ERROR_ILLEGAL_STATE : CUDA_ERROR_INVALID_HANDLE;
    }
    own->stream = NULL;
    *graph = NULL;
    return own->spoiled ? CUDA_ERROR_STREAM_CAPTURE_INVALIDATED : CUDA_SUCCESS;
}

/* The one question about a capture that never spoils it. */
CUresult cuStreamIsCapturing(CUstream handle, CUstreamCaptureStatus *status)
{
    SIM_CALL(sim_stream_context(handle), SIM_IN_CONTEXT);
    const sim_stream *stream = sim_stream_of(handle);
    if (!stream) {
        return CUDA_ERROR_INVALID_HANDLE;
    }
    EACH_CAPTURE(each)
    {
        if (each->stream && orders_with(each, stream)) {
            return CUDA_ERROR_STREAM_CAPTURE_IMPLICIT;
        }
    }
    const capture *own = capture_on(stream);
    *status = !own           ? CU_STREAM_CAPTURE_STATUS_NONE
              : own->spoiled ? CU_STREAM_CAPTURE_STATUS_INVALIDATED
                             : CU_STREAM_CAPTURE_STATUS_ACTIVE;
    return CUDA_SUCCESS;
}

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode *mode)
{
    SIM_CALL(NULL, SIM_RELEASES);
    CUstreamCaptureMode previous = thread_mode;
    thread_mode = *mode;
    *mode = previous;
    return CUDA_SUCCESS;
}
