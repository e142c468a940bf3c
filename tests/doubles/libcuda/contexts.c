/* The primary contexts, and each thread's stack of current ones. */
#include "simulator.h"

#define MAX_DEPTH 16

static struct CUctx_st contexts[SIM_MAX_DEVICES];
static _Thread_local CUcontext stack[MAX_DEPTH];
static _Thread_local int depth;

/* NULL for a number that no device could have. */
CUcontext sim_primary(CUdevice device)
{
    return device >= 0 && device < SIM_MAX_DEVICES ? &contexts[device] : NULL;
}

CUcontext sim_current(void)
{
    return depth ? stack[depth - 1] : NULL;
}

/* `handle` if it is a retained context, and otherwise NULL. */
static CUcontext live(CUcontext handle)
{
    for (CUdevice device = 0; device < SIM_MAX_DEVICES; device++) {
        if (handle == &contexts[device] && handle->references) {
            return handle;
        }
    }
    return NULL;
}

CUresult sim_retain(CUdevice device)
{
    if (!sim_is_device(device)) {
        return CUDA_ERROR_INVALID_DEVICE;
    }
    CUcontext context = &contexts[device];
    if (context->references++) {
        return CUDA_SUCCESS;
    }
    *context = (struct CUctx_st){
        .device = device, .references = 1, .legacy = {.context = context, .ordering = SIM_LEGACY}};
    if (sim_used_here(context) + sim_used_by_others() > SIM_CAPACITY) {
        context->references = 0;
        return CUDA_ERROR_OUT_OF_MEMORY;
    }
    return CUDA_SUCCESS;
}

/* The last release takes all that the context made with it, portable pinned memory included. */
CUresult sim_release(CUdevice device)
{
    CUcontext context = live(sim_primary(device));
    if (!context) {
        return CUDA_ERROR_INVALID_CONTEXT;
    }
    if (--context->references == 0) {
        sim_run_context(context);
        sim_free_owned(context);
        sim_destroy_owned(context);
    }
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device)
{
    SIM_CALL(sim_primary(device), 0);
    SIM_TRY(sim_retain(device));
    *context = &contexts[device];
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRelease(CUdevice device)
{
    SIM_CALL(sim_primary(device), SIM_RELEASES);
    return sim_release(device);
}

CUresult cuDevicePrimaryCtxGetState(CUdevice device, unsigned int *flags, int *active)
{
    SIM_CALL(sim_primary(device), 0);
    if (!sim_is_device(device)) {
        return CUDA_ERROR_INVALID_DEVICE;
    }
    *flags = 0;
    *active = contexts[device].references > 0;
    return CUDA_SUCCESS;
}

CUresult cuCtxPushCurrent(CUcontext context)
{
    SIM_CALL(live(context), 0);
    if (!live(context)) {
        return CUDA_ERROR_INVALID_CONTEXT;
    }
    if (depth == MAX_DEPTH) {
        return sim_unmodelled(__func__, "a stack of more than 16 contexts");
    }
    stack[depth++] = context;
    return CUDA_SUCCESS;
}

CUresult cuCtxPopCurrent(CUcontext *context)
{
    SIM_CALL(sim_current(), SIM_RELEASES);
    if (depth == 0) {
        return CUDA_ERROR_INVALID_CONTEXT;
    }
    if (context) {
        *context = sim_current();
    }
    depth--;
    return CUDA_SUCCESS;
}

/* Replaces the top of the stack. NULL only pops it. */
CUresult cuCtxSetCurrent(CUcontext context)
{
    SIM_CALL(live(context), 0);
    if (context && !live(context)) {
        return CUDA_ERROR_INVALID_CONTEXT;
    }
    depth -= depth > 0;
    if (context) {
        stack[depth++] = context;
    }
    return CUDA_SUCCESS;
}

CUresult cuCtxGetCurrent(CUcontext *context)
{
    SIM_CALL(sim_current(), 0);
    *context = sim_current();
    return CUDA_SUCCESS;
}

CUresult cuCtxGetDevice(CUdevice *device)
{
    SIM_CALL(sim_current(), SIM_NEEDS_CURRENT);
    *device = sim_current()->device;
    return CUDA_SUCCESS;
}
