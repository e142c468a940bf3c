/* Before fork N, the parent locks byte N of a roll file through a description of its own, and maps
 * a page through that description. Only the child keeps the mapping, so the kernel drops the lock
 * just when the child and all of its own children have ended or called exec. Unlike a pipe, this
 * survives a child that closes every descriptor; unlike a process id, it needs no waiting. */
#include "children.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

uint32_t tn_forks;

static int roll = -1;
static void *mark = MAP_FAILED;

/* Forks before this one may have a child that could not be marked. They count as alive for good. */
static uint32_t unmarked_before;

static struct flock bytes(short type, uint32_t first, uint32_t end)
{
    return (struct flock){
        .l_type = type, .l_whence = SEEK_SET, .l_start = first, .l_len = end - first};
}

static void *make_mark(void)
{
    if (roll < 0 && (roll = memfd_create("tenure-forks", MFD_CLOEXEC)) < 0) {
        return MAP_FAILED;
    }
    char path[32];
    (void)snprintf(path, sizeof path, "/proc/self/fd/%d", roll);
    int description = open(path, O_RDONLY | O_CLOEXEC);
    if (description < 0) {
        return MAP_FAILED;
    }
    struct flock lock = bytes(F_RDLCK, tn_forks, tn_forks + 1);
    void *page = fcntl(description, F_OFD_SETLK, &lock) == 0
                     ? mmap(NULL, TN_PAGE, PROT_NONE, MAP_PRIVATE, description, 0)
                     : MAP_FAILED;
    (void)close(description);
    return page;
}

bool tn_children_live(uint32_t first, uint32_t end)
{
    if (first == end) {
        return false;
    }
    struct flock lock = bytes(F_WRLCK, first, end);
    return first < unmarked_before ||
           (roll >= 0 && (fcntl(roll, F_OFD_GETLK, &lock) != 0 || lock.l_type != F_UNLCK));
}

void tn_children_before_fork(bool watched)
{
    mark = watched ? make_mark() : MAP_FAILED;
    tn_forks++;
    if (watched && mark == MAP_FAILED) {
        unmarked_before = tn_forks;
    }
}

void tn_children_in_parent(void)
{
    if (mark != MAP_FAILED) {
        (void)munmap(mark, TN_PAGE);
    }
}

void tn_children_in_child(void)
{
    if (roll >= 0) {
        (void)close(roll);
        roll = -1;
    }
}
