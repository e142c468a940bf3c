/* Adds the large blocks to glibc's statistics, as mapped chunks, for leak finders to see. */
#include "large.h"
#include "os/next.h"

TN_EXPORT tn_narrow_info mallinfo(void)
{
    tn_narrow_info info = tn_next_is_ready() ? tn_next.mallinfo() : (tn_narrow_info){0};
    info.hblkhd += (uint32_t)tn_large_total;
    return info;
}

/* A program can find this function even if its glibc is older than 2.33, and has only the other. */
TN_EXPORT tn_wide_info mallinfo2(void)
{
    tn_wide_info info = {0};
    if (tn_next_is_ready() && tn_next.mallinfo2) {
        info = tn_next.mallinfo2();
    } else if (tn_next_is_ready()) {
        tn_narrow_info n = tn_next.mallinfo();
        info = (tn_wide_info){n.arena,   n.ordblks, n.smblks,   n.hblks,    n.hblkhd,
                              n.usmblks, n.fsmblks, n.uordblks, n.fordblks, n.keep};
    }
    info.hblkhd += tn_large_total;
    return info;
}
