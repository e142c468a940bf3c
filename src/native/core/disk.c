#include "disk.h"

#include "faults.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

/* A signal makes tmpfs undo a whole call, so a long one might never end. */
#define RESERVE_STEP ((size_t)8 << 20)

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
        /* Such as NFS. The file has a name for an instant, while it is empty. */
        if ((descriptor = mkostemp(name, O_CLOEXEC)) >= 0) {
            (void)unlink(name);
        }
    }
    return descriptor;
}

int tn_disk_create(tn_disk_file *file, const char *folder, const char *path)
{
    file->size = 0;
    if (tn_fault_due()) {
        return ENOSPC;
    }
    if (path) {
        (void)snprintf(file->name, PATH_MAX, "%s", path); /* open refuses a longer one */
        file->descriptor = open(path, O_CREAT | O_EXCL | O_RDWR | O_CLOEXEC, 0666);
    } else {
        file->descriptor = open_scratch(folder, file->name);
    }
    struct stat status = {0};
    int code = file->descriptor < 0 ? errno : 0;
    if (!code) {
        (void)fstat(file->descriptor, &status);
    }
    file->device = status.st_dev;
    file->inode = status.st_ino;
    return code;
}

bool tn_disk_is_open(const tn_disk_file *file)
{
    struct stat status;
    return fstat(file->descriptor, &status) == 0 && status.st_dev == file->device &&
           status.st_ino == file->inode;
}

void tn_disk_close(tn_disk_file *file)
{
    if (tn_disk_is_open(file)) {
        (void)close(file->descriptor);
    }
    file->descriptor = -1;
}

bool tn_disk_cannot_fit(const tn_disk_file *file, size_t size)
{
    struct statvfs disk;
    return fstatvfs(file->descriptor, &disk) == 0 && disk.f_blocks && disk.f_frsize &&
           size / disk.f_frsize > (geteuid() ? disk.f_bavail : disk.f_bfree);
}

int tn_disk_reserve(tn_disk_file *file, size_t offset, size_t size)
{
    /* Asking for more than there is would fill the disk, for every program, before it failed. */
    if (tn_disk_cannot_fit(file, size)) {
        return ENOSPC;
    }
    int code = 0;
    for (size_t done = 0; done < size && (!code || code == EINTR);) {
        size_t step = size - done < RESERVE_STEP ? size - done : RESERVE_STEP;
        off_t at = (off_t)(offset + done);
        code = tn_fault_due() ? ENOSPC : posix_fallocate(file->descriptor, at, (off_t)step);
        done += code ? 0 : step;
    }
    if (code) {
        (void)tn_disk_punch(file, offset, size);
        (void)!ftruncate(file->descriptor, (off_t)file->size); /* only what was never mapped */
    } else if (offset + size > file->size) {
        file->size = offset + size;
    }
    return code;
}

bool tn_disk_punch(const tn_disk_file *file, size_t offset, size_t size)
{
    int mode = FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE;
    return fallocate(file->descriptor, mode, (off_t)offset, (off_t)size) == 0;
}

bool tn_disk_copy(const tn_disk_file *to, const tn_disk_file *from, size_t offset, size_t size)
{
    off_t at = (off_t)offset, end = (off_t)(offset + size);
    if (lseek(to->descriptor, at, SEEK_SET) != at) {
        return false;
    }
    while (at < end) {
        ssize_t count = sendfile(to->descriptor, from->descriptor, &at, (size_t)(end - at));
        if (count == 0 || (count < 0 && errno != EINTR)) {
            return false;
        }
    }
    return true;
}
