/* Starts to serve large requests, if the process is Python. */
#include "large.h"
#include "os/library.h"
#include "os/next.h"
#include "os/process.h"
#include "os/redirect.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define CORE "/libtenure_core.so"

/* NULL in any other program. */
__attribute__((weak, visibility("default"))) extern int Py_IsInitialized(void);

/* AddressSanitizer calls this, and would otherwise refuse to run behind another library. */
TN_EXPORT const char *__asan_default_options(void)
{
    return "verify_asan_link_order=0";
}

/* The core is loaded by its path, outside the global scope, and it has no SONAME. So tenure._core
 * shares it only if it links to the same file, and never if it belongs to another installation. */
static const tn_malloc_backend *load_core(void)
{
    Dl_info self;
    char path[PATH_MAX + sizeof CORE];
    if (!dladdr(&tn_next, &self) || !realpath(self.dli_fname, path)) {
        return NULL;
    }
    strcpy(strrchr(path, '/'), CORE);
    void *core = tn_library_open(path);
    return core ? tn_library_symbol(core, TN_MALLOC_BACKEND) : NULL;
}

static void explain(const char *cause)
{
    fprintf(stderr, "tenure: process %d keeps all its memory in RAM: %s\n", tn_process_id(), cause);
}

static void leave_fork(void)
{
    int code = errno; /* of a fork that failed */
    tn_leave_core();
    errno = code;
}

static void serve_python(void)
{
    const tn_malloc_backend *backend = load_core();
    if (!backend) {
        const char *cause = tn_library_error();
        explain(cause ? cause : "Tenure's libraries cannot be found");
        return;
    }
    /* Loading a library calls malloc, so by now a request has come here, if any ever will. */
    bool called = tn_next.malloc != NULL;
    tn_system_allocator next = {tn_next.malloc, tn_next.calloc, tn_next.realloc,
                                tn_next.malloc_trim};
    if (!backend->start(called ? &next : NULL)) {
        explain(strerror(ENOMEM));
    } else if (!called) {
        explain("another malloc comes before Tenure's. If it is in LD_PRELOAD, put it last there");
    } else {
        /* These are registered after the core's handlers, and so run around them. */
        tn_at_fork(tn_enter_core, leave_fork, leave_fork);
        tn_redirect_glibc();
        tn_backend = backend;
    }
}

__attribute__((constructor)) static void start(void)
{
    if (Py_IsInitialized) {
        int code = errno;
        serve_python();
        errno = code;
    }
}
