/* Some calls go through syscall(), because tools that wrap the C library's functions, such as TSan,
 * assume that a process has a single descriptor table. */
#include "os/user_file.h"

#include "os/process.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/syscall.h>

static long or_errno(long result)
{
    return result < 0 ? -errno : result;
}

/* Without a thread, the descriptor is in the program's table. It is then checked before every use,
 * and left alone once its number belongs to another file. */
static bool is_open(tn_user_file *file)
{
    tn_descriptor *own = &file->descriptor;
    if (own->number >= 0 && !file->thread.running && !tn_descriptor_is_ours(own)) {
        own->number = -1;
    }
    return own->number >= 0;
}

static long long nanoseconds(struct timespec time)
{
    return (long long)((unsigned long long)time.tv_sec * 1000000000 + (unsigned long)time.tv_nsec);
}

long tn_do_status(int number, tn_file_call *call)
{
    struct stat status;
    if (syscall(SYS_fstat, number, &status) < 0) {
        return -errno;
    }
    call->status = (tn_file_status){status.st_dev, status.st_ino, status.st_size,
                                    nanoseconds(status.st_mtim), nanoseconds(status.st_ctim)};
    return 0;
}

/* Opens only a regular file. A folder gives EISDIR, and anything else gives ESPIPE. */
long tn_do_open(int number, tn_file_call *call)
{
    tn_descriptor *own = &call->file->descriptor;
    number = (int)syscall(SYS_openat, AT_FDCWD, call->path, call->flags | O_CLOEXEC, 0666);
    if (number < 0) {
        return -errno;
    }
    struct stat status;
    long result = or_errno(syscall(SYS_fstat, number, &status));
    if (result == 0 && !S_ISREG(status.st_mode)) {
        result = S_ISDIR(status.st_mode) ? -EISDIR : -ESPIPE;
    }
    if (result == 0 && !call->file->thread.running) {
        result = or_errno(lseek(number, own->mark, SEEK_SET));
    }
    if (result < 0) {
        (void)syscall(SYS_close, number);
        return result;
    }
    own->number = number;
    own->device = status.st_dev;
    own->inode = status.st_ino;
    return 0;
}

long tn_do_close(int number, tn_file_call *call)
{
    call->file->descriptor.number = -1;
    (void)syscall(SYS_close, number);
    return 0;
}

/* Reads or writes. Returns the number of bytes, which is less than asked only at the end of the
 * file. */
long tn_do_transfer(int number, tn_file_call *call)
{
    long done = 0;
    while (done < call->size) {
        if (done > 0 && !is_open(call->file)) {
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

long tn_do_allocate(int number, tn_file_call *call)
{
    return -posix_fallocate(number, call->offset, call->size);
}

long tn_do_truncate(int number, tn_file_call *call)
{
    return or_errno(ftruncate(number, call->size));
}

/* On this advice, Linux starts to write dirty pages, and drops only those that are already
 * clean. */
long tn_do_start_sync(int number, tn_file_call *call)
{
    return -posix_fadvise(number, call->offset, call->size, POSIX_FADV_DONTNEED);
}

long tn_do_sync(int number, tn_file_call *call)
{
    (void)call;
    return or_errno(fdatasync(number));
}

long tn_do_set_time(int number, tn_file_call *call)
{
    struct timespec time = {.tv_sec = call->seconds};
    return or_errno(futimens(number, (struct timespec[]){time, time}));
}

long tn_do_link(int number, tn_file_call *call)
{
    char source[48];
    (void)snprintf(source, sizeof source, "/proc/thread-self/fd/%d", number);
    return or_errno(linkat(AT_FDCWD, source, AT_FDCWD, call->path, AT_SYMLINK_FOLLOW));
}

long tn_do_map(int number, tn_file_call *call)
{
    int access = call->writes ? PROT_READ | PROT_WRITE : PROT_READ;
    call->data = mmap(NULL, (size_t)call->size, access, MAP_SHARED, number, 0);
    return call->data == MAP_FAILED ? -errno : 0;
}

/* The function that tn_file_thread_run runs. */
static void make_call(void *argument)
{
    tn_file_call *call = argument;
    do {
        bool usable = call->action == tn_do_open || is_open(call->file);
        call->result = usable ? call->action(call->file->descriptor.number, call) : -EBADF;
    } while (call->result == -EINTR);
}

void tn_user_file_init(tn_user_file *file)
{
    static atomic_uint opened;
    /* An odd position below 2 GiB, which every file system allows. */
    off_t mark = 0x5bd1e995 + 2 * (off_t)(opened++ % (1 << 28));
    *file = (tn_user_file){.descriptor = {.number = -1, .mark = mark},
                           .mutex = TN_MUTEX_INITIALIZER,
                           .owner = tn_process_id()};
}

bool tn_user_file_is_inherited(const tn_user_file *file)
{
    return file->owner != tn_process_id();
}

long tn_user_file_call(tn_user_file *file, tn_file_call *call)
{
    call->file = file;
    tn_mutex_lock(&file->mutex);
    if (call->action == tn_do_open) {
        tn_file_thread_start(&file->thread);
    }
    tn_file_thread_run(&file->thread, make_call, call);
    if (file->descriptor.number < 0) {
        tn_file_thread_stop(&file->thread);
    }
    tn_mutex_unlock(&file->mutex);
    return call->result;
}

long tn_user_file_call_in_child(tn_user_file *file, tn_file_call *call)
{
    call->file = file;
    if (call->action == tn_do_close && !file->thread.running) {
        make_call(call);
    }
    return -EBADF;
}
