/* The work is done in shifts. Each starts its threads and joins them, and signals are handled
 * between two. So no thread runs while a signal handler does, and none outlives the call. */
#include "team.h"

#include "os/process.h"
#include "os/thread.h"

#include <fenv.h>
#include <stdatomic.h>

#define SHIFT_NS 50000000
#define STRIPS_BETWEEN_CLOCKS 32
/* Threads take this much at once, or less if each would then have too few turns to even out. */
#define STRIPS_PER_TURN 256
#define MIN_TURNS 8

typedef struct {
    const tn_kernel *kernel;
    size_t parts_per_turn;
    int64_t end_of_shift;
    atomic_size_t next_part;
    atomic_bool failed;
} team;

typedef struct {
    team *team;
    tn_workbench bench;
    size_t next, end; /* the strips that it has taken, which it keeps from shift to shift */
    bool finished, on_its_own_thread;
    tn_thread thread;
    PyObject *error_type, *error, *traceback;
} worker;

static bool take_turn(team *team, size_t *next, size_t *end)
{
    const tn_grid *grid = &team->kernel->grid;
    size_t part = atomic_fetch_add(&team->next_part, team->parts_per_turn);
    *next = tn_grid_first_strip(grid, tn_min(part, grid->parts));
    *end = tn_grid_first_strip(grid, tn_min(part + team->parts_per_turn, grid->parts));
    return *next < *end;
}

static void run_strips(worker *self)
{
    team *team = self->team;
    size_t next = self->next, end = self->end; /* `self` shares its cache line with others */
    (void)feclearexcept(FE_ALL_EXCEPT);
    for (size_t count = 1; !team->failed; count++) {
        if (next == end && !take_turn(team, &next, &end)) {
            self->finished = true;
            break;
        }
        if (!tn_kernel_run(team->kernel, next++, &self->bench)) {
            team->failed = true;
        }
        if (count % STRIPS_BETWEEN_CLOCKS == 0 && tn_monotonic_ns() > team->end_of_shift) {
            break;
        }
    }
    self->next = next;
    self->end = end;
}

/* A loop reports an error through its thread's Python state, so every thread needs one. */
static void *work_shift(void *argument)
{
    worker *self = argument;
    PyGILState_STATE gil = PyGILState_Ensure();
    PyThreadState *state = PyEval_SaveThread();
    run_strips(self);
    PyEval_RestoreThread(state);
    if (PyErr_Occurred()) {
        self->team->failed = true;
        PyErr_Fetch(&self->error_type, &self->error, &self->traceback);
    }
    PyGILState_Release(gil);
    return NULL;
}

/* Returns whether all the work is done. */
static bool run_shift(worker *workers, size_t count)
{
    bool finished = true;
    workers->team->end_of_shift = tn_monotonic_ns() + SHIFT_NS;
    PyThreadState *state = PyEval_SaveThread();
    for (worker *each = workers + 1; each < workers + count; each++) {
        each->on_its_own_thread = tn_thread_start(&each->thread, work_shift, each);
    }
    for (worker *each = workers; each < workers + count; each++) {
        if (each->on_its_own_thread) {
            tn_thread_join(each->thread);
        } else { /* the caller's own share, or that of a thread that the system refused */
            (void)work_shift(each);
        }
        finished = finished && each->finished;
    }
    PyEval_RestoreThread(state);
    return finished;
}

bool tn_team_run(const tn_kernel *kernel, size_t threads, int *flags)
{
    const tn_grid *grid = &kernel->grid;
    threads = tn_min(threads, grid->parts);
    size_t turn =
        tn_min(STRIPS_PER_TURN / grid->strips_per_part, grid->parts / threads / MIN_TURNS);
    team team = {.kernel = kernel, .parts_per_turn = turn ? turn : 1};

    size_t share = tn_workbench_size(kernel);
    npy_intp size = (npy_intp)(threads * (sizeof(worker) + share));
    PyObject *memory = PyArray_SimpleNew(1, &size, NPY_BYTE);
    if (!memory) {
        return false;
    }
    worker *workers = PyArray_DATA((PyArrayObject *)memory);
    size_t opened = 0;
    for (; opened < threads && !team.failed; opened++) {
        workers[opened] = (worker){.team = &team};
        char *own = (char *)(workers + threads) + opened * share;
        team.failed = !tn_workbench_open(&workers[opened].bench, kernel, own);
    }
    for (bool done = team.failed; !done;) {
        done = run_shift(workers, threads) || team.failed || PyErr_CheckSignals() != 0;
    }
    for (worker *each = workers; each < workers + opened; each++) {
        tn_workbench_close(&each->bench, kernel);
        for (int step = 0; step < kernel->step_count; step++) {
            flags[step] |= each->bench.flags[step];
        }
        if (each->error_type) {
            PyErr_Restore(each->error_type, each->error, each->traceback);
        }
    }
    if (team.failed && !PyErr_Occurred()) {
        PyErr_NoMemory();
    }
    Py_DECREF(memory);
    return !PyErr_Occurred();
}
