/* A simulated CUDA driver, for tests only. It is compiled against NVIDIA's cuda.h, which checks
 * each signature and gives each function its real symbol name.
 *
 * It models devices, contexts, finite and poisoned memory that the host cannot address, and the
 * choice of code from a fatbin. It does not model streams: all work runs at once, on the host. */
#ifndef SIMULATOR_H
#define SIMULATOR_H

#include <cuda.h>

#define HIDDEN __attribute__((visibility("hidden")))

#define SIM_MAX_DEVICES 2
#define SIM_CAPACITY ((size_t)256 << 20)

struct CUctx_st {
    int references;
    size_t used;
    CUresult sticky;
};

/* Starts a call: takes the one lock until the function returns, and returns early with the error
 * that the call must give. `context` is where to store the current context, if it needs one. */
#define SIM_CALL(context)                                                                          \
    __attribute__((cleanup(sim_end))) CUresult refused = sim_begin(__func__, context);             \
    if (refused)                                                                                   \
    return refused

HIDDEN CUresult sim_begin(const char *function, CUcontext *context);
HIDDEN void sim_end(const CUresult *unused);

/* The compute capability, as 10 * major + minor. */
HIDDEN int sim_architecture(void);

/* The host memory behind a device range; NULL unless one allocation of `context` holds it all. */
HIDDEN void *sim_resolve(CUcontext context, CUdeviceptr address, size_t size);

/* For tests. The next call of `function` (a symbol name) returns `code`. Its presence also tells
 * this driver from a real one. */
void tenure_simulator_fail(const char *function, int code);

#endif
