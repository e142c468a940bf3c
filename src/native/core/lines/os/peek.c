#include "lines/os/peek.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

/* No descriptor is kept, because the program may close or replace any of them. */
static ssize_t read_file(const char *path, uintptr_t offset, void *into, size_t size)
{
    int file = open(path, O_RDONLY | O_CLOEXEC);
    if (file < 0) {
        return -1;
    }
    ssize_t count = pread(file, into, size, (off_t)offset);
    close(file);
    return count < 0 ? 0 : count;
}

tn_peek_result tn_peek(int process, uintptr_t address, void *into, size_t size)
{
    struct iovec here = {into, size}, there = {(void *)address, size};
    /* A sanitizer's wrapper would examine `there` as if it were this process's memory. */
    ssize_t count = syscall(SYS_process_vm_readv, process, &here, 1UL, &there, 1UL, 0UL);
    if (count < 0 && (errno == EPERM || errno == ENOSYS)) {
        /* Older versions of Docker forbid that call, and emulators lack it. */
        char path[32];
        snprintf(path, sizeof path, "/proc/%d/mem", process);
        count = read_file(path, address, into, size);
        if (count < 0 && (errno == EPERM || errno == EACCES)) {
            return TN_PEEK_REFUSED;
        }
    }
    return count == (ssize_t)size ? TN_PEEK_DONE : TN_PEEK_FAILED;
}

uint64_t tn_thread_faults(int process, int thread)
{
    char path[48], status[256] = "";
    snprintf(path, sizeof path, "/proc/%d/task/%d/stat", process, thread);
    const char *field =
        read_file(path, 0, status, sizeof status - 1) > 0 ? strrchr(status, ')') : NULL;
    for (int skipped = 0; field && skipped < 8; skipped++) { /* from the name to minflt */
        field = strchr(field + 1, ' ');
    }
    return field ? strtoull(field, NULL, 10) : 0;
}

void tn_resolve_path(int process, char *path, size_t capacity)
{
    char link[32], whole[1024];
    snprintf(link, sizeof link, "/proc/%d/cwd", process);
    ssize_t folder = readlink(link, whole, sizeof whole);
    size_t name = strlen(path) + 1;
    if (folder > 0 && (size_t)folder + 1 + name <= tn_min(capacity, sizeof whole)) {
        folder -= whole[folder - 1] == '/';
        whole[folder] = '/';
        memcpy(whole + folder + 1, path, name);
        if (access(whole, F_OK) == 0) {
            strcpy(path, whole);
        }
    }
}

int tn_own_thread_id(void)
{
    return (int)syscall(SYS_gettid);
}

uintptr_t tn_global_symbol(const char *name)
{
    void *symbol = dlsym(RTLD_DEFAULT, name);
    (void)dlerror(); /* the program must not find an error that it did not cause */
    return (uintptr_t)symbol;
}

const char *tn_program_name(void)
{
    return program_invocation_name;
}
