#include "allocator/guard.h"

#include "allocator/sites.h"
#include "os/sanitizer.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define CANARY 0xFD
#define FRESH 0xFF /* NaN as a float */
#define FREED 0xDD

/* Only this much of an array is poisoned. Otherwise a huge np.empty would fill the machine's
 * RAM. */
#define MAX_POISON ((size_t)64 << 20)

bool tn_guarded;

void tn_guard_configure(void)
{
    const char *setting = getenv("TENURE_GUARD");
    tn_guarded = setting && *setting ? strcmp(setting, "1") == 0 : TN_UNDER_ASAN;
}

const char *tn_guard_bad_setting(void)
{
    const char *setting = getenv("TENURE_GUARD");
    return setting && *setting && strcmp(setting, "0") && strcmp(setting, "1") ? setting : NULL;
}

void tn_guard_hide(uintptr_t address, size_t size)
{
    ASAN_POISON_MEMORY_REGION((void *)address, size);
}

void tn_guard_show(uintptr_t address, size_t size)
{
    ASAN_UNPOISON_MEMORY_REGION((void *)address, size);
}

void tn_guard_fail(const char *problem)
{
    fprintf(stderr, "tenure: %s\n", problem);
    abort();
}

/* Offsets from the start of the data. */
typedef struct {
    ptrdiff_t start, end;
} span;

static span before_data(void)
{
    return (span){-(ptrdiff_t)TN_GUARD_GAP, 0};
}

static span after_data(const tn_block *block)
{
    size_t size = block->entry.size;
    return (span){(ptrdiff_t)size, (ptrdiff_t)(tn_round_up(size, TN_GUARD_GAP) + TN_GUARD_GAP)};
}

static span poisoned_data(const tn_block *block)
{
    size_t size = block->entry.size;
    return (span){0, (ptrdiff_t)(size < MAX_POISON ? size : MAX_POISON)};
}

static unsigned char *data_of(const tn_block *block)
{
    return (unsigned char *)(block->address + TN_GUARD_GAP);
}

static void fill(const tn_block *block, span part, int byte)
{
    memset(data_of(block) + part.start, byte, (size_t)(part.end - part.start));
}

/* It reads memory that ASan has been told is out of bounds. */
__attribute__((no_sanitize("address"))) static void expect(const tn_block *block, span part,
                                                           unsigned char byte, const char *problem)
{
    const unsigned char *data = data_of(block);
    unsigned char changed = 0;
    for (ptrdiff_t at = part.start; at < part.end; at++) { /* no early exit, so it is vectorised */
        changed |= data[at] ^ byte;
    }
    if (changed) {
        while (data[part.start] == byte) {
            part.start++;
        }
        fprintf(stderr, "tenure: an array of %zu bytes, made at %s, was written %s, at byte %td\n",
                (size_t)block->entry.size, tn_site_text(block->entry.site), problem, part.start);
        abort();
    }
}

void tn_guard_arm(const tn_block *block, bool zeroed)
{
    tn_guard_show(block->address, block->size);
    fill(block, before_data(), CANARY);
    fill(block, after_data(block), CANARY);
    if (!zeroed) {
        fill(block, poisoned_data(block), FRESH);
    }
    uintptr_t end = (uintptr_t)data_of(block) + block->entry.size;
    tn_guard_hide(block->address, TN_GUARD_GAP);
    tn_guard_hide(end, block->address + block->size - end);
}

void tn_guard_check_live(const tn_block *block)
{
    expect(block, before_data(), CANARY, "before its start");
    expect(block, after_data(block), CANARY, "past its end");
}

void tn_guard_poison(const tn_block *block)
{
    fill(block, poisoned_data(block), FREED);
}

void tn_guard_check_freed(const tn_block *block)
{
    expect(block, poisoned_data(block), FREED, "after it was freed");
}
