#include "os/disk.h"

#include "common/faults.h"
#include "os/platform.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/syscall.h>
#include <unistd.h>

/* A signal makes tmpfs undo a whole fallocate call, so one large call might never finish. */
#define RESERVE_STEP ((size_t)8 << 20)

/* The kernel always gives out the lowest free number. So a descriptor this high is not mistaken for
 * a standard stream, and if the program closes it, the number is not reused soon. */
#define HIGH_DESCRIPTOR 256

/* The `mark` of every descriptor here. No call in this file uses the file position. */
#define OWN_POSITION ((off_t)0x7e9a4c3d)

static int open_scratch(const char *folder, char name[PATH_MAX])
{
    if (snprintf(name, PATH_MAX, "%s/tenure-XXXXXX", folder) >= PATH_MAX) {
        errno = ENAMETOOLONG;
        return -1;
    }
    struct stat status;
    int descriptor = open(folder, O_TMPFILE | O_EXCL | O_RDWR | O_CLOEXEC, 0600);
    if (descriptor >= 0 && fstat(descriptor, &status) == 0) {
        (void)snprintf(name, PATH_MAX, "%s/#%lu", folder, (unsigned long)status.st_ino);
    } else if (descriptor < 0 && (errno == EOPNOTSUPP || errno == EISDIR)) {
        /* The file system lacks O_TMPFILE, as NFS does. The file has a name for an instant, while
         * it is still empty. */
        if ((descriptor = mkostemp(name, O_CLOEXEC)) >= 0) {
            (void)unlink(name);
        }
    }
    return descriptor;
}

/* Returns the descriptor if it is still ours. Otherwise returns -1, which makes any call fail. */
static int checked(const tn_disk_file *file)
{
    return tn_descriptor_is_ours(&file->descriptor) ? file->descriptor.number : -1;
}

/* Sets a new descriptor's mark, and moves it to as high a number as the limit allows. */
static int adopt(int descriptor)
{
    (void)lseek(descriptor, OWN_POSITION, SEEK_SET);
    for (int minimum = HIGH_DESCRIPTOR; minimum > descriptor; minimum /= 2) {
        int moved = fcntl(descriptor, F_DUPFD_CLOEXEC, minimum);
        if (moved >= 0) {
            (void)close(descriptor);
            return moved;
        }
    }
    return descriptor;
}

int tn_disk_create(tn_disk_file *file, const char *folder, const char *path)
{
    file->descriptor = (tn_descriptor){.number = -1, .mark = OWN_POSITION};
    file->pin = MAP_FAILED;
    file->size = 0;
    if (tn_should_inject_fault()) {
        return ENOSPC;
    }
    if (path) {
        (void)snprintf(file->name, PATH_MAX, "%s", path); /* open fails on a longer one */
    }
    int descriptor = path ? open(path, O_CREAT | O_EXCL | O_RDWR | O_CLOEXEC, 0666)
                          : open_scratch(folder, file->name);
    if (descriptor < 0) {
        return errno;
    }
    /* Another thread may already have put one of the program's files under that number. */
    struct stat status;
    if (fstat(descriptor, &status) != 0 || status.st_size || !S_ISREG(status.st_mode)) {
        return EBADF;
    }
    file->descriptor.device = status.st_dev;
    file->descriptor.inode = status.st_ino;
    file->descriptor.number = adopt(descriptor);
    if ((file->pin = mmap(NULL, tn_page_size(), PROT_NONE, MAP_SHARED, checked(file), 0)) ==
        MAP_FAILED) {
        int code = errno;
        tn_disk_close(file);
        if (path) {
            (void)unlink(path);
        }
        return code;
    }
    return 0;
}

bool tn_disk_is_open(const tn_disk_file *file)
{
    return checked(file) >= 0;
}

int tn_disk_reopen(tn_disk_file *file)
{
    /* Check before opening, because closing another file would drop the program's locks on it. */
    struct stat status;
    if (stat(file->name, &status) != 0) {
        return errno;
    }
    if (!tn_is_same_file(&file->descriptor, &status)) {
        return ESTALE;
    }
    int descriptor = open(file->name, O_RDWR | O_CLOEXEC);
    if (descriptor < 0) {
        return errno;
    }
    file->descriptor.number = adopt(descriptor);
    return 0;
}

void tn_disk_close(tn_disk_file *file)
{
    (void)close(checked(file));
    if (file->pin != MAP_FAILED) {
        (void)munmap(file->pin, tn_page_size());
    }
    file->descriptor.number = -1;
    file->pin = MAP_FAILED;
}

bool tn_disk_cannot_fit(const tn_disk_file *file, size_t size)
{
    struct statvfs disk;
    return fstatvfs(checked(file), &disk) == 0 && disk.f_blocks && disk.f_frsize &&
           size / disk.f_frsize > (geteuid() ? disk.f_bavail : disk.f_bfree);
}

int tn_disk_reserve(tn_disk_file *file, size_t offset, size_t size)
{
    /* A request for more than is free would fill the disk, for every program, before it failed. */
    if (tn_disk_cannot_fit(file, size)) {
        return ENOSPC;
    }
    int code = 0;
    for (size_t done = 0; done < size && (!code || code == EINTR);) {
        size_t step = size - done < RESERVE_STEP ? size - done : RESERVE_STEP;
        off_t at = (off_t)(offset + done);
        code = tn_should_inject_fault() ? ENOSPC : posix_fallocate(checked(file), at, (off_t)step);
        done += code ? 0 : step;
    }
    if (code) {
        (void)!ftruncate(checked(file), (off_t)file->size); /* only what was never mapped */
    } else if (offset + size > file->size) {
        file->size = offset + size;
    }
    return code;
}

int tn_disk_extend(tn_disk_file *file, size_t size)
{
    if (size > file->size) {
        if (ftruncate(checked(file), (off_t)size) != 0) {
            return errno;
        }
        file->size = size;
    }
    return 0;
}

int tn_disk_map(const tn_disk_file *file, size_t offset, size_t size, uintptr_t address,
                bool shared)
{
    int descriptor = checked(file);
    if (descriptor < 0) {
        return EBADF;
    }
    int flags = MAP_FIXED | (shared ? MAP_SHARED : MAP_PRIVATE | MAP_NORESERVE);
    if (mmap((void *)address, size, PROT_READ | PROT_WRITE, flags, descriptor, (off_t)offset) ==
        MAP_FAILED) {
        return errno;
    }
    return 0;
}

int tn_disk_write(const tn_disk_file *file, size_t offset, size_t size, uintptr_t address)
{
    for (size_t done = 0; done < size;) {
        /* A sanitizer's wrapper of pwrite would report this as a read of other threads' arrays, and
         * of the canaries between them. */
        long count =
            syscall(SYS_pwrite64, checked(file), address + done, size - done, offset + done);
        if (count == 0 || (count < 0 && errno != EINTR)) {
            return count ? errno : ENOSPC;
        }
        done += count > 0 ? (size_t)count : 0;
    }
    return 0;
}

/* An emulator, such as qemu, ignores the advice and reports success. */
static bool punching_works(void)
{
    static atomic_bool seen_to_work;
    if (!seen_to_work) {
        char *page =
            mmap(NULL, tn_page_size(), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
        if (page != MAP_FAILED) {
            *page = 1;
            seen_to_work = madvise(page, tn_page_size(), MADV_REMOVE) == 0 && *page == 0;
            (void)munmap(page, tn_page_size());
        }
    }
    return seen_to_work;
}

void tn_disk_evict(const tn_disk_file *file, size_t offset, size_t size)
{
    unsigned wait =
        SYNC_FILE_RANGE_WAIT_BEFORE | SYNC_FILE_RANGE_WRITE | SYNC_FILE_RANGE_WAIT_AFTER;
    (void)sync_file_range(checked(file), (off_t)offset, (off_t)size, wait);
    (void)posix_fadvise(checked(file), (off_t)offset, (off_t)size, POSIX_FADV_DONTNEED);
}

bool tn_disk_punch(uintptr_t address, size_t size)
{
    return punching_works() && madvise((void *)address, size, MADV_REMOVE) == 0;
}

/* Sets the time back by one step. Otherwise a write in the same clock tick would not change it. */
bool tn_disk_watch(tn_disk_file *file)
{
    struct stat status;
    if (fstat(checked(file), &status) != 0) {
        return false;
    }
    struct timespec earlier = status.st_mtim;
    if (earlier.tv_nsec-- == 0) {
        earlier = (struct timespec){earlier.tv_sec - 1, 999999999};
    }
    const struct timespec times[] = {{.tv_nsec = UTIME_OMIT}, earlier};
    if (futimens(checked(file), times) != 0 || fstat(checked(file), &status) != 0) {
        return false;
    }
    file->watched = status.st_mtim;
    return true;
}

bool tn_disk_is_unchanged(const tn_disk_file *file)
{
    struct stat status;
    return fstat(checked(file), &status) == 0 && status.st_mtim.tv_sec == file->watched.tv_sec &&
           status.st_mtim.tv_nsec == file->watched.tv_nsec;
}

/* tmpfs fails this test, because once a page has been read, writing it causes no page fault. */
bool tn_disk_reports_writes(tn_disk_file *file)
{
    if (tn_disk_reserve(file, 0, tn_page_size())) {
        return false;
    }
    volatile char *page =
        mmap(NULL, tn_page_size(), PROT_READ | PROT_WRITE, MAP_SHARED, checked(file), 0);
    if (page == MAP_FAILED) {
        return false;
    }
    char first = *page;
    bool watching = tn_disk_watch(file) && tn_disk_is_unchanged(file);
    *page = first;
    bool reported = watching && !tn_disk_is_unchanged(file);
    (void)munmap((void *)page, tn_page_size());
    return reported;
}
