#include "disk.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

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
    if (path) {
        (void)snprintf(file->name, PATH_MAX, "%s", path); /* open refuses a longer one */
        file->descriptor = open(path, O_CREAT | O_EXCL | O_RDWR | O_CLOEXEC, 0666);
    } else {
        file->descriptor = open_scratch(folder, file->name);
    }
    return file->descriptor < 0 ? errno : 0;
}

/* Asking for more than there is would fill the disk, for every program, before it failed. */
static bool cannot_fit(const tn_disk_file *file, size_t size)
{
    struct statvfs disk;
    return fstatvfs(file->descriptor, &disk) == 0 && disk.f_blocks && disk.f_frsize &&
           size / disk.f_frsize > (geteuid() ? disk.f_bavail : disk.f_bfree);
}

int tn_disk_reserve(tn_disk_file *file, size_t offset, size_t size)
{
    if (cannot_fit(file, size)) {
        return ENOSPC;
    }
    int code;
    do {
        code = posix_fallocate(file->descriptor, (off_t)offset, (off_t)size);
    } while (code == EINTR);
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

int tn_disk_write(const tn_disk_file *file, size_t offset, const char *data, size_t size)
{
    for (size_t done = 0; done < size;) {
        ssize_t count = pwrite(file->descriptor, data + done, size - done, (off_t)(offset + done));
        if (count < 0 && errno != EINTR) {
            return errno;
        }
        done += count > 0 ? (size_t)count : 0;
    }
    return 0;
}
