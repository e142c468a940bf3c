#include "run/os/shared_file.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

/* The file is checked before it is opened, because the supervisor's process id may by now be
 * another program's. */
void *tn_map_shared(const char *link, size_t offset, size_t size, bool to_own)
{
    char *colon;
    unsigned long inode = strtoul(link, &colon, 10);
    struct stat status;
    bool same = *colon == ':' && stat(colon + 1, &status) == 0 && status.st_ino == inode &&
                !status.st_nlink && (size_t)status.st_size >= offset + size;
    int file = same ? open(colon + 1, O_RDWR | O_CLOEXEC) : -1;
    if (file < 0) {
        return NULL;
    }
    struct flock lock = {.l_type = F_WRLCK, .l_start = (off_t)offset, .l_len = 1};
    void *pages = to_own && fcntl(file, F_OFD_SETLK, &lock) != 0
                      ? MAP_FAILED
                      : mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, file, (off_t)offset);
    (void)close(file);
    if (pages == MAP_FAILED) {
        return NULL;
    }
    (void)madvise(pages, size, MADV_DONTDUMP);
    return pages;
}
