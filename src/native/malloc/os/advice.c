/* A library may use madvise to drop the pages of a block that it got from malloc. They then read as
 * zeros, and must do so too if the block has spilled, although a file would keep its contents. */
#include "large.h"
#include "os/next.h"
#include "os/platform.h"

#include <errno.h>
#include <sys/mman.h>
#include <sys/syscall.h>

static int advise(void *address, size_t size, int advice)
{
    return (int)syscall(SYS_madvise, address, size, advice);
}

TN_EXPORT int madvise(void *address, size_t size, int advice)
{
    int before = errno, result = advise(address, size, advice), after = errno;
    /* Only anonymous memory accepts MADV_FREE. So other allocators, which call this with their
     * locks held, never wait for a lock of the core. */
    bool in_a_file = tn_is_for_core(TN_LARGE_SIZE) &&
                     (advice == MADV_FREE ? result && after == EINVAL
                                          : advice == MADV_DONTNEED && !result &&
                                                advise(address, size, MADV_FREE) != 0);
    bool spilled = false;
    if (in_a_file) {
        tn_enter_core();
        size_t zeroed = advice == MADV_DONTNEED ? tn_round_up(size, tn_page_size()) : 0;
        spilled = tn_backend->zero_if_spilled(address, zeroed);
        tn_leave_core();
    }
    errno = spilled ? before : after;
    return spilled ? 0 : result;
}
