/* What every call passes through: the lock, the check for fork, injected failures and counts. */
#include "simulator.h"

#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static const char *holder;
static bool started, forked;
static long calls, failing_call;
static char failing_name[64];
static int code_by_number, code_by_name;
long sim_nvml_starts, sim_default_workspace_uses, sim_bytes_uploaded, sim_bytes_downloaded;

void sim_complain(const char *format, ...)
{
    char text[256];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    fprintf(stderr, "simulated driver: %s\n", text);
}

CUresult sim_unmodelled(const char *function, const char *what)
{
    sim_complain("%s: %s is not modelled", function, what);
    return CUDA_ERROR_NOT_SUPPORTED;
}

long sim_setting(const char *name, long otherwise)
{
    const char *text = getenv(name);
    if (!text || !*text) {
        return otherwise;
    }
    char *end;
    long value = strtol(text, &end, 10);
    if (*end || value < 0) {
        sim_complain("%s must be a whole number, not '%s'", name, text);
        abort();
    }
    return value;
}

void *sim_calloc(size_t size)
{
    void *made = calloc(1, size ? size : 1);
    if (!made) {
        sim_complain("the host is out of memory"); /* which must not pass for the device's lack */
        abort();
    }
    return made;
}

/* The lock is not taken before a fork, which would fix an order against the caller's locks. */
static void after_fork(void)
{
    pthread_mutex_init(&mutex, NULL);
    forked = started;
}

__attribute__((constructor)) static void watch_forks(void)
{
    pthread_atfork(NULL, NULL, after_fork);
}

bool sim_forked(void)
{
    return forked;
}

void sim_start(void)
{
    if (!started) {
        sim_seed((uint64_t)sim_setting("TENURE_SIM_SEED", 0));
        started = true;
    }
}

/* With no name, for the test functions, which also answer in a forked child. */
int sim_lock(const char *function)
{
    if (function && forked) {
        sim_complain("%s was called in a forked child", function);
        abort();
    }
    pthread_mutex_lock(&mutex);
    holder = function;
    return 0;
}

const char *sim_call_name(void)
{
    return holder;
}

void sim_unlock(const int *unused)
{
    (void)unused;
    pthread_mutex_unlock(&mutex);
}

static bool is_sticky(int code)
{
    return code == 226 || code == 700 || code == 702 || code == 710 ||
           (code >= 714 && code <= 719) || code == 721 || code == 810 || code == 911;
}

static bool is_named(const char *function)
{
    return strcmp(function, failing_name) == 0;
}

static int injected(const char *function, CUcontext subject, int traits)
{
    int code = 0;
    if (!(traits & SIM_RELEASES) && ++calls == failing_call) {
        code = code_by_number;
    }
    if (is_named(function)) {
        failing_name[0] = '\0';
        code = code_by_name;
    }
    if (is_sticky(code) && subject && subject->references && !subject->sticky) {
        subject->sticky = (CUresult)code;
    }
    return code;
}

CUresult sim_admit(const char *function, CUcontext subject, int traits)
{
    CUresult result = (CUresult)injected(function, subject, traits);
    if (!started && !(traits & SIM_BEFORE_INIT)) {
        return CUDA_ERROR_NOT_INITIALIZED;
    }
    if (traits & SIM_NEEDS_CURRENT) {
        if (!sim_current()) {
            return CUDA_ERROR_INVALID_CONTEXT;
        }
        if (!sim_current()->references) {
            return CUDA_ERROR_CONTEXT_IS_DESTROYED;
        }
    }
    if (traits & SIM_UNSAFE) {
        SIM_TRY(sim_admit_unsafe());
    }
    return (traits & SIM_REPORTS_STICKY) && subject && subject->sticky ? subject->sticky : result;
}

int sim_admit_library(const char *function, CUcontext subject, int traits, int internal)
{
    int status = is_named(function) && !is_sticky(code_by_name) ? code_by_name : internal;
    return sim_admit(function, subject, traits | SIM_BEFORE_INIT) ? status : 0;
}

#define TEST_FUNCTION __attribute__((cleanup(sim_unlock), unused)) int locked = sim_lock(NULL)

void tenure_simulator_fail(const char *function, int code)
{
    TEST_FUNCTION;
    snprintf(failing_name, sizeof failing_name, "%s", function);
    code_by_name = code;
}

void tenure_simulator_fail_nth(long n, int code)
{
    TEST_FUNCTION;
    failing_call = n > 0 ? calls + n : 0;
    code_by_number = code;
}

long tenure_simulator_calls(void)
{
    TEST_FUNCTION;
    return calls;
}

static long count_contexts(void)
{
    long count = 0;
    for (CUdevice device = 0; device < SIM_MAX_DEVICES; device++) {
        count += sim_primary(device)->references > 0;
    }
    return count;
}

long tenure_simulator_count(const char *kind)
{
    TEST_FUNCTION;
#define ANSWER(name, count)                                                                        \
    if (strcmp(kind, name) == 0) {                                                                 \
        return count;                                                                              \
    }
    ANSWER("allocations", sim_count_allocations(SIM_DEVICE))
    ANSWER("pinned", sim_count_allocations(SIM_PINNED))
    ANSWER("streams", sim_count_handles(SIM_STREAM))
    ANSWER("events", sim_count_handles(SIM_EVENT))
    ANSWER("modules", sim_count_handles(SIM_MODULE))
    ANSWER("contexts", count_contexts())
    ANSWER("cublas", sim_count_handles(SIM_CUBLAS))
    ANSWER("cusolver", sim_count_handles(SIM_CUSOLVER))
    ANSWER("cusolver params", sim_count_handles(SIM_CUSOLVER_PARAMS))
    ANSWER("nccl", sim_count_handles(SIM_NCCL))
    ANSWER("nvml starts", sim_nvml_starts)
    ANSWER("default workspace", sim_default_workspace_uses)
    ANSWER("uploaded", sim_bytes_uploaded)
    ANSWER("downloaded", sim_bytes_downloaded)
    ANSWER("pending", sim_count_pending())
    ANSWER("waits", sim_count_waits())
    sim_complain("tenure_simulator_count: there is no count of '%s'", kind);
    abort(); /* any number would be as steady as a count without a leak */
}
