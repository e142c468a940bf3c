/* A simulated CUDA driver, for tests only: see docs/background/simulator.md. It is compiled against
 * NVIDIA's cuda.h, which checks each signature and gives each function its real symbol name.
 *
 * This is what its parts, and its companion libraries, share. It has no threads: queued work runs
 * inside the call that needs it. Every sim_ function but sim_setting needs the one lock. */
#ifndef SIMULATOR_H
#define SIMULATOR_H

#include <cuda.h>
#include <stdbool.h>

#define SIM_MAX_DEVICES 2
#define SIM_CAPACITY ((size_t)256 << 20)
#define SIM_POISON 0xA5

#define SIM_LENGTH(array) (sizeof(array) / sizeof *(array))
#define SIM_TRY(call)                                                                              \
    do {                                                                                           \
        __auto_type failed = (call);                                                               \
        if (failed) {                                                                              \
            return failed;                                                                         \
        }                                                                                          \
    } while (0)

/* A place in the queue. It is safe to keep after its work has run; all zeros is long past. */
typedef struct {
    struct sim_work *work;
    uint64_t ticket;
} sim_mark;

typedef struct {
    CUcontext context;
    enum { SIM_NON_BLOCKING, SIM_BLOCKING, SIM_LEGACY } ordering;
    sim_mark last;
} sim_stream;

struct CUctx_st {
    CUdevice device;
    int references;
    size_t used;
    CUresult sticky;
    sim_stream legacy;
};

/* calls.c */

/* Holds the lock until the function returns. Aborts in a child forked after cuInit. */
#define SIM_LOCKED __attribute__((cleanup(sim_unlock), unused)) int locked = sim_lock(__func__)

/* Starts a driver call on behalf of the context `subject`, or returns the error it must give. */
#define SIM_CALL(subject, traits)                                                                  \
    SIM_LOCKED;                                                                                    \
    SIM_TRY(sim_admit(__func__, subject, traits))

enum {
    SIM_BEFORE_INIT = 1,
    SIM_NEEDS_CURRENT = 2,
    SIM_REPORTS_STICKY = 4,
    SIM_IN_CONTEXT = SIM_NEEDS_CURRENT | SIM_REPORTS_STICKY,
    SIM_RELEASES = 8, /* unseen by tenure_simulator_fail_nth */
    SIM_UNSAFE = 16,  /* "potentially unsafe" during a capture, which the modes may forbid */
};

int sim_lock(const char *function);
void sim_unlock(const int *unused);
const char *sim_call_name(void); /* of the function that holds the lock */
CUresult sim_admit(const char *function, CUcontext subject, int traits);

/* The same for a companion, in its own statuses: `internal` stands for any error of the driver. */
int sim_admit_library(const char *function, CUcontext subject, int traits, int internal);

/* How many products cuBLAS has queued with its own workspace, having been given none. */
extern long sim_default_workspace_uses, sim_bytes_uploaded, sim_bytes_downloaded;
extern long sim_nvml_starts;

void sim_start(void);
bool sim_forked(void);
long sim_setting(const char *name, long otherwise);
void *sim_calloc(size_t size);
__attribute__((format(printf, 1, 2))) void sim_complain(const char *format, ...);

/* Says on standard error that `what` is not modelled, and gives NOT_SUPPORTED. */
CUresult sim_unmodelled(const char *function, const char *what);

/* devices.c */

bool sim_is_device(int device);
int sim_architecture(void);                 /* 10 * major + minor */
CUdevice sim_device_at(const char *bus_id); /* -1 if there is none */

/* contexts.c */

CUcontext sim_primary(CUdevice device);
CUcontext sim_current(void); /* NULL if this thread has none */
CUresult sim_retain(CUdevice device);
CUresult sim_release(CUdevice device);

/* handles.c. A handle is a number that is never given out twice, not an address. */

typedef enum {
    SIM_STREAM = 1,
    SIM_EVENT,
    SIM_MODULE,
    SIM_FUNCTION,
    SIM_CUBLAS,
    SIM_CUSOLVER,
    SIM_CUSOLVER_PARAMS,
    SIM_NCCL,
} sim_kind;

/* A handle to a copy of `object`. It dies with `owner`, if it has one. */
void *sim_create(sim_kind kind, CUcontext owner, const void *object, size_t size);
void *sim_find(sim_kind kind, const void *handle);      /* NULL if stale or of another kind */
CUcontext sim_owner(sim_kind kind, const void *handle); /* likewise */
bool sim_destroy(sim_kind kind, const void *handle);
void sim_destroy_owned(CUcontext owner);
long sim_count_handles(sim_kind kind);

/* queue.c */

#define SIM_PAYLOAD 256

/* Runs later, on a copy of its payload. An error loses the context of each of its streams. */
typedef CUresult sim_task(const void *payload);

/* Queues a task that runs once all of `count` streams, at most one a device, have reached it. */
void sim_enqueue(sim_stream *const *streams, int count, sim_task *task, const void *payload,
                 size_t size);
#define SIM_ENQUEUE(stream, task, payload)                                                         \
    do {                                                                                           \
        _Static_assert(sizeof(payload) <= SIM_PAYLOAD, "the payload is too large");                \
        sim_enqueue(&(stream), 1, task, &(payload), sizeof(payload));                              \
    } while (0)

/* Queues a point that has no effect, and that `stream` passes only after `awaited`. */
void sim_enqueue_point(sim_stream *stream, sim_mark awaited);

/* Gives the stream's last work a buffer to free once it has run, or has been dropped. */
void sim_bequeath(sim_stream *stream, void *buffer, size_t size);

bool sim_is_done(sim_mark mark);
void sim_run_to(sim_mark mark);
bool sim_run_context(CUcontext context); /* false if it had nothing to run */
long sim_count_pending(void);

/* The ticket of the work that is running; between works, that of the next to be queued. */
uint64_t sim_now(void);
void sim_seed(uint64_t seed);
uint64_t sim_random(void);

/* streams.c */

/* NULL if stale. The handles of the default streams mean those of `context`, or of the current
 * one. */
sim_stream *sim_stream_in(CUcontext context, CUstream handle);
sim_stream *sim_stream_of(CUstream handle);
CUcontext sim_stream_context(CUstream handle);
long sim_count_waits(void);

/* captures.c. An error from one of these has spoiled the captures that caused it. */

bool sim_is_capturing(const sim_stream *stream);
CUresult sim_admit_unsafe(void);
CUresult sim_admit_context_wait(CUcontext context);
CUresult sim_admit_work(const sim_stream *stream); /* which may be NULL, for a stale one */
CUresult sim_forbid_capture(const sim_stream *stream, CUresult error);

/* memory.c */

typedef enum { SIM_PAGEABLE, SIM_PINNED, SIM_DEVICE } sim_space;

/* A device address stays one after its memory is freed. */
sim_space sim_space_of(const void *address);

/* The host bytes behind a range. NULL unless one allocation holds it all, is older than the work
 * that is running, and is pinned or belongs to `context`. A NULL context reaches every device. */
void *sim_resolve(CUcontext context, const void *address, size_t size);

/* Whether the host has pages there, so that touching them will not crash the process. */
bool sim_is_mapped(const void *address, size_t size);
void sim_free_owned(CUcontext owner);
long sim_count_allocations(sim_space space);

/* In bytes, for one device. */
size_t sim_used_here(CUcontext context);
size_t sim_used_by_others(void);
size_t sim_available(CUcontext context);

/* kernels.c */

#define SIM_KERNELS 3

int sim_kernel_named(const char *name); /* -1 if there is none */
void sim_launch(sim_stream *stream, int kernel, unsigned grid, unsigned block, void **arguments);

/* For tests, and described in docs/background/simulator.md. The first also tells this driver from a
 * real one. */
void tenure_simulator_fail(const char *function, int code);
void tenure_simulator_fail_nth(long n, int code);
long tenure_simulator_calls(void);
long tenure_simulator_count(const char *kind);
int tenure_simulator_argument(const char *kernel, int index, size_t *offset, size_t *size);

#endif
