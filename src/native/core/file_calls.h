/* The system calls on a file that Python has open. They run on its thread (file_thread.h).
 *
 * Where there is no such thread, the descriptor is in the program's table. Then it is checked
 * before every use, and left alone once its number means another file.
 *
 * Some go through syscall(), since tools that wrap them, such as TSan, assume a single table. */
#ifndef TN_FILE_CALLS_H
#define TN_FILE_CALLS_H

#include "file_thread.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>

typedef struct {
    tn_file_thread thread;
    int number; /* or -1 */
    ino_t inode;
    off_t mark; /* its position, which nothing moves: an inode can be reused, or opened twice */
} tn_descriptor;

typedef struct tn_file_call tn_file_call;

struct tn_file_call {
    long (*action)(int number, tn_file_call *call); /* returns minus an errno if it fails */
    tn_descriptor *descriptor;
    long result;

    const char *path;
    int flags;
    bool writes;
    char *data;
    long offset, size;
    long width, step; /* of the rows in `data`, and from one to the next in the file */
    struct timespec time;
    struct stat status;
};

static inline long tn_outcome(long result)
{
    return result < 0 ? -errno : result;
}

static inline bool tn_is_ours(tn_descriptor *own)
{
    struct stat status;
    if (own->number >= 0 && !own->thread.running &&
        (lseek(own->number, 0, SEEK_CUR) != own->mark || fstat(own->number, &status) != 0 ||
         status.st_ino != own->inode)) {
        own->number = -1;
    }
    return own->number >= 0;
}

static inline long tn_do_status(int number, tn_file_call *call)
{
    return tn_outcome(syscall(SYS_fstat, number, &call->status));
}

/* Only a regular file. Any other but a folder gives ESPIPE. */
static inline long tn_do_open(int number, tn_file_call *call)
{
    tn_descriptor *own = call->descriptor;
    number = (int)syscall(SYS_openat, AT_FDCWD, call->path, call->flags | O_CLOEXEC, 0666);
    if (number < 0) {
        return -errno;
    }
    long result = tn_do_status(number, call);
    if (result == 0 && !S_ISREG(call->status.st_mode)) {
        result = S_ISDIR(call->status.st_mode) ? -EISDIR : -ESPIPE;
    }
    if (result == 0 && !own->thread.running) {
        result = tn_outcome(lseek(number, own->mark, SEEK_SET));
    }
    if (result < 0) {
        (void)syscall(SYS_close, number);
        return result;
    }
    own->number = number;
    own->inode = call->status.st_ino;
    return 0;
}

static inline long tn_do_close(int number, tn_file_call *call)
{
    call->descriptor->number = -1;
    (void)syscall(SYS_close, number);
    return 0;
}

/* Returns the bytes that were moved, which are fewer only at the file's end. */
static inline long tn_do_move(int number, tn_file_call *call)
{
    long done = 0;
    while (done < call->size) {
        if (done > 0 && !tn_is_ours(call->descriptor)) {
            return -EBADF;
        }
        long row = done / call->width, within = done % call->width;
        long count = syscall(call->writes ? SYS_pwrite64 : SYS_pread64, number, call->data + done,
                             call->width - within, call->offset + row * call->step + within);
        if (count == 0) {
            break;
        }
        if (count < 0 && errno != EINTR) {
            return -errno;
        }
        done += count > 0 ? count : 0;
    }
    return done;
}

static inline long tn_do_allocate(int number, tn_file_call *call)
{
    return -posix_fallocate(number, call->offset, call->size);
}

static inline long tn_do_truncate(int number, tn_file_call *call)
{
    return tn_outcome(ftruncate(number, call->size));
}

/* Linux starts to write on this advice, and drops only the pages that are clean already. */
static inline long tn_do_start_sync(int number, tn_file_call *call)
{
    return -posix_fadvise(number, call->offset, call->size, POSIX_FADV_DONTNEED);
}

static inline long tn_do_sync(int number, tn_file_call *call)
{
    (void)call;
    return tn_outcome(fdatasync(number));
}

static inline long tn_do_set_time(int number, tn_file_call *call)
{
    return tn_outcome(futimens(number, (struct timespec[]){call->time, call->time}));
}

static inline long tn_do_link(int number, tn_file_call *call)
{
    char source[48];
    (void)snprintf(source, sizeof source, "/proc/thread-self/fd/%d", number);
    return tn_outcome(linkat(AT_FDCWD, source, AT_FDCWD, call->path, AT_SYMLINK_FOLLOW));
}

static inline long tn_do_map(int number, tn_file_call *call)
{
    int access = call->writes ? PROT_READ | PROT_WRITE : PROT_READ;
    call->data = mmap(NULL, (size_t)call->size, access, MAP_SHARED, number, 0);
    return call->data == MAP_FAILED ? -errno : 0;
}

/* The work for tn_file_thread_run. */
static inline void tn_make_file_call(void *argument)
{
    tn_file_call *call = argument;
    do {
        bool usable = call->action == tn_do_open || tn_is_ours(call->descriptor);
        call->result = usable ? call->action(call->descriptor->number, call) : -EBADF;
    } while (call->result == -EINTR);
}

#endif
