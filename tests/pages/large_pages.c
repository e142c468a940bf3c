/* Preloaded, this makes the kernel seem to have pages of PAGE bytes. As a real one does, it aligns
 * each mapping, refuses an address or an offset inside a page, and rounds each length up. The C
 * library's own calls do not come here. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <stdarg.h>
#include <stdint.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

static size_t whole_pages(size_t size)
{
    return (size + PAGE - 1) / PAGE * PAGE;
}

static long on_pages(long call, void *address, size_t size, long option)
{
    if ((uintptr_t)address % PAGE) {
        errno = EINVAL;
        return -1;
    }
    return syscall(call, address, whole_pages(size), option);
}

/* Reserves aligned addresses, at `hint` if they are free. */
static void *reserve(void *hint, size_t size)
{
    const long flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
    long start = syscall(SYS_mmap, hint, size, PROT_NONE, flags, -1L, 0L);
    if (start != -1 && start % PAGE) {
        syscall(SYS_munmap, start, size);
        start = syscall(SYS_mmap, NULL, size + PAGE, PROT_NONE, flags, -1L, 0L);
        if (start != -1) {
            size_t before = whole_pages(start) - start;
            syscall(SYS_munmap, start, before);
            syscall(SYS_munmap, start + before + size, PAGE - before);
            start += before;
        }
    }
    return (void *)start;
}

int getpagesize(void)
{
    return PAGE;
}

long sysconf(int name)
{
    long (*real)(int) = (long (*)(int))dlsym(RTLD_NEXT, "sysconf");
    return name == _SC_PAGESIZE ? PAGE : real(name);
}

void *mmap(void *address, size_t size, int access, int flags, int file, off_t offset)
{
    size = whole_pages(size);
    if (offset % PAGE || (flags & MAP_FIXED && (uintptr_t)address % PAGE)) {
        errno = EINVAL;
        return MAP_FAILED;
    }
    if (!(flags & MAP_FIXED) && (address = reserve(address, size)) == MAP_FAILED) {
        return MAP_FAILED;
    }
    return (void *)syscall(SYS_mmap, address, size, access, flags | MAP_FIXED, file, offset);
}

void *mmap64(void *address, size_t size, int access, int flags, int file, off_t offset)
{
    return mmap(address, size, access, flags, file, offset);
}

void *mremap(void *address, size_t size, size_t new_size, int flags, ...)
{
    va_list more;
    va_start(more, flags);
    void *target = flags & MREMAP_FIXED ? va_arg(more, void *) : NULL;
    va_end(more);
    size = whole_pages(size), new_size = whole_pages(new_size);
    if (flags == MREMAP_MAYMOVE) {
        target = reserve(NULL, new_size);
        flags |= MREMAP_FIXED;
    }
    return (void *)syscall(SYS_mremap, address, size, new_size, flags, target);
}

int munmap(void *address, size_t size)
{
    return (int)on_pages(SYS_munmap, address, size, 0);
}

int mprotect(void *address, size_t size, int access)
{
    return (int)on_pages(SYS_mprotect, address, size, access);
}

int madvise(void *address, size_t size, int advice)
{
    return (int)on_pages(SYS_madvise, address, size, advice);
}
