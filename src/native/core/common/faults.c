#include "common/faults.h"

tn_system_allocator tn_libc = {malloc, calloc, realloc, NULL};

atomic_size_t tn_first_fault;
static atomic_size_t passed;
static atomic_bool lasts;

size_t tn_inject_faults(size_t first, bool lasting)
{
    tn_first_fault = 0;
    size_t count = atomic_exchange(&passed, 0);
    lasts = lasting;
    tn_first_fault = first;
    return count;
}

bool tn_pass_fault_point(void)
{
    size_t number = ++passed, first = tn_first_fault;
    return first && (lasts ? number >= first : number == first);
}
