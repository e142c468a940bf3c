#include "run/os/shared_file.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

/* The file is checked before it is opened, because the supervisor's process id may by now be
 * another program's. */
int tn_open_shared(const char *link, size_t size)
{
    char *colon;
    unsigned long inode = strtoul(link, &colon, 10);
    struct stat status;
    bool same = *colon == ':' && stat(colon + 1, &status) == 0 && status.st_ino == inode &&
                !status.st_nlink && (size_t)status.st_size >= size;
    return same ? open(colon + 1, O_RDWR | O_CLOEXEC) : -1;
}

bool tn_lock_byte(int file, size_t offset, bool locked)
{
    struct flock lock = {
        .l_type = locked ? F_WRLCK : F_UNLCK, .l_start = (off_t)offset, .l_len = 1};
    return fcntl(file, F_OFD_SETLK, &lock) == 0;
}

void *tn_map_shared(const char *link, size_t offset, size_t size, bool to_own)
{
    int file = tn_open_shared(link, offset + size);
    if (file < 0) {
        return NULL;
    }
    void *pages = to_own && !tn_lock_byte(file, offset, true)
                      ? MAP_FAILED
                      : mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, file, (off_t)offset);
    (void)close(file);
    if (pages == MAP_FAILED) {
        return NULL;
    }
    (void)madvise(pages, size, MADV_DONTDUMP);
    return pages;
}
