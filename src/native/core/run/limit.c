#include "run/limit.h"

#include "allocator/allocator.h"
#include "allocator/file_source.h"
#include "allocator/place.h"
#include "common/faults.h"
#include "common/list.h"
#include "os/host_source.h"
#include "os/pages.h"
#include "os/process.h"
#include "os/tree.h"
#include "run/table.h"

#include <stdlib.h>

/* A `tenure run` inside another one adds a table, and its processes must fit in all of them. */
#define MAX_TABLES 16

/* Nothing can trim the cache of an idle process, so the tree's caches get this share of the room.
 */
#define CACHE_SHARE 4

/* A smaller request spills without a look for processes that have just ended. */
#define SWEEP_THRESHOLD ((size_t)4 << 20)

/* Measuring walks the page tables, so it may take only this share of the time. */
#define MEASURE_SHARE 100

typedef struct region {
    uintptr_t base;
    size_t size;
    struct region *prev, *next;
} region;

/* The regions that this process has taken from one source. Those that it inherited at a fork are
 * not here: they are the parent's, and what the child copies of them is measured as unmovable. */
typedef struct {
    tn_source inner; /* the source's own functions */
    region *regions;
    void *by_address; /* a tree */
    size_t size;      /* with the regions that are just being acquired or released */
} holdings;

/* The allocator's lock guards these. Callers of the static functions hold it, except that the
 * functions named limited_* stand in for a source's. */
static tn_member members[MAX_TABLES];
static size_t tables;
static holdings in_ram, in_files;
static uintptr_t (*inner_remap)(uintptr_t base, size_t size, size_t new_size);
static size_t cache_limit = SIZE_MAX;

static void publish(void)
{
    for (tn_member *member = members; member < members + tables; member++) {
        if (member->slot) {
            member->slot->held = in_ram.size;
            member->slot->spilled = in_files.size;
        }
    }
}

/* The supervisor sees only a process's whole anonymous memory. To tell how much of that is
 * unmovable, it needs to know how much of the regions has been touched. */
static void measure_unmovable(void)
{
    static int64_t next_time;
    int64_t start = tn_monotonic_ns();
    if (start < next_time) {
        return;
    }
    size_t touched = 0;
    for (const region *each = in_ram.regions; each; each = each->next) {
        touched += tn_count_resident(each->base, each->size);
    }
    tn_resident resident;
    size_t anonymous = tn_read_resident(&resident) ? resident.total - resident.in_files : 0;
    for (tn_member *member = members; member < members + tables; member++) {
        if (member->slot) {
            member->slot->unmovable = anonymous - tn_min(touched, anonymous);
        }
    }
    next_time = start + (tn_monotonic_ns() - start) * MEASURE_SHARE;
}

/* Reserves `size` bytes and returns 0, or returns how many are missing. The claim is published
 * before the others' are read, so two processes can never both get the last of the room. */
static size_t try_to_reserve(size_t size)
{
    size_t missing = 0;
    bool filling = false;
    in_ram.size += size;
    publish();
    cache_limit = SIZE_MAX;
    for (const tn_member *member = members; member < members + tables; member++) {
        const tn_table *table = member->table;
        size_t room = table->room, held = 0, holders = 0;
        for (size_t index = 0, used = table->slots_used; index < used; index++) {
            size_t own = table->slots[index].held;
            held += own;
            holders += own != 0;
        }
        if (!member->slot) { /* nobody would see its share, so it gets none */
            held = SIZE_MAX;
        }
        missing = held > room && held - room > missing ? held - room : missing;
        filling |= held > room / 4;
        cache_limit = tn_min(cache_limit, room / CACHE_SHARE / (holders ? holders : 1));
    }
    if (missing) {
        in_ram.size -= size;
        publish();
    }
    if (filling) {
        measure_unmovable();
    }
    return missing;
}

/* Unlocks. */
static bool reserve(size_t size)
{
    size_t missing = try_to_reserve(size);
    if (missing && size >= SWEEP_THRESHOLD) {
        for (tn_member *member = members; member < members + tables; member++) {
            tn_table_sweep(member);
        }
        missing = try_to_reserve(size);
    }
    /* The cache is given up if that makes room, or if the tree is over its room already. */
    size_t cached = tn_pool_cached(tn_host_place->pool);
    if (missing && cached && (missing <= cached || missing > size)) {
        tn_trim_place(tn_host_place);
        missing = try_to_reserve(size);
    }
    return !missing;
}

static int compare(const void *left, const void *right)
{
    const region *a = left, *b = right;
    return (a->base > b->base) - (a->base < b->base);
}

/* Starts to track a region whose bytes are counted already. Without memory for that, it stops
 * counting them, and they are measured as unmovable. */
static void remember(holdings *own, uintptr_t base, size_t size)
{
    region *new = malloc(sizeof *new);
    if (new) {
        *new = (region){.base = base, .size = size};
    }
    if (new && tn_tree_add(&own->by_address, new, compare)) {
        LIST_PUSH(&own->regions, new);
    } else {
        free(new);
        own->size -= size;
    }
}

/* Stops tracking a region, and returns the bytes that are still counted for it. */
static size_t forget(holdings *own, uintptr_t base)
{
    region *old = tn_tree_find(&own->by_address, &(region){.base = base}, compare);
    size_t size = old ? old->size : 0;
    if (old) {
        tn_tree_remove(&own->by_address, old, compare);
        LIST_REMOVE(&own->regions, old);
        free(old);
    }
    return size;
}

static holdings *holdings_of(const tn_source *source)
{
    return source == &tn_host_source ? &in_ram : &in_files;
}

/* Counts `more` bytes before the source is asked for them. Takes the lock. */
static bool begin_growth(holdings *own, size_t more)
{
    tn_lock();
    bool admitted = own == &in_files || reserve(more);
    in_files.size += own == &in_files ? more : 0;
    tn_unlock();
    return admitted;
}

/* Adds those bytes to the region at `base`, or gives them back if `code` is an error. Takes the
 * lock. */
static int end_growth(holdings *own, int code, uintptr_t base, size_t more)
{
    tn_lock();
    if (code) {
        own->size -= code == TN_OVER_LIMIT ? 0 : more;
    } else {
        remember(own, base, forget(own, base) + more);
    }
    publish();
    tn_host_source.cache_limit = tn_min(tn_host_source.cache_limit, cache_limit);
    tn_unlock();
    return code;
}

static int limited_acquire(tn_source *source, size_t size, bool to_grow, uintptr_t *base)
{
    holdings *own = holdings_of(source);
    int code =
        begin_growth(own, size) ? own->inner.acquire(source, size, to_grow, base) : TN_OVER_LIMIT;
    return end_growth(own, code, code ? 0 : *base, size);
}

static int limited_extend(tn_source *source, uintptr_t base, size_t size, size_t new_size)
{
    holdings *own = holdings_of(source);
    size_t more = new_size - size;
    int code =
        begin_growth(own, more) ? own->inner.extend(source, base, size, new_size) : TN_OVER_LIMIT;
    return end_growth(own, code, base, more);
}

/* The region is forgotten before its address can be reused, and counted until it is gone. */
static void limited_release(tn_source *source, uintptr_t base, size_t size)
{
    holdings *own = holdings_of(source);
    tn_lock();
    size_t counted = forget(own, base);
    tn_unlock();
    own->inner.release(source, base, size);
    tn_lock();
    own->size -= counted;
    publish();
    tn_unlock();
}

/* Its caller holds the lock, and must keep it. */
static uintptr_t limited_remap(uintptr_t base, size_t size, size_t new_size)
{
    if (try_to_reserve(new_size - size)) {
        return 0;
    }
    uintptr_t moved = inner_remap(base, size, new_size);
    size_t counted = moved ? forget(&in_ram, base) : 0;
    in_ram.size -= moved ? 0 : new_size - size;
    if (moved) {
        in_ram.size += size - counted; /* an inherited region becomes this process's own */
        remember(&in_ram, moved, new_size);
    }
    publish();
    return moved;
}

static void wrap(tn_source *source, holdings *own)
{
    own->inner = *source;
    source->acquire = limited_acquire;
    source->extend = limited_extend;
    source->release = limited_release;
}

/* Writing to an inherited region copies its pages, which no reservation covers. So the child never
 * reuses one: it drops the cache, and gives up each inherited block as it is freed. */
static void in_child(void)
{
    tn_lock();
    in_ram = (holdings){.inner = in_ram.inner};
    in_files = (holdings){.inner = in_files.inner};
    for (tn_member *member = members; member < members + tables; member++) {
        tn_table_in_child(member);
    }
    tn_flush_frees();
    tn_trim_place(tn_host_place);
    for (int heap = TN_LARGE; heap <= TN_SMALL; heap++) {
        for (tn_region *each = tn_host_place->pool->heaps[heap].busy; each; each = each->next) {
            if (!each->retired) {
                tn_heap_retire(each);
            }
        }
    }
    tn_unlock();
}

void tn_join_limit(void)
{
    const char *names = getenv("TENURE_LIMIT");
    tn_lock();
    while (names && *names && tables < MAX_TABLES) {
        tables += tn_table_join(&members[tables], &names);
    }
    if (tables) {
        tn_host_set_ram(members[tables - 1].table->ram);
    }
    tn_source *files =
        tables ? tn_file_source_create_lazily(members[tables - 1].table->folder) : NULL;
    tn_pool *spill = files ? tn_pool_create(tn_file_place, files) : NULL;
    if (spill) {
        tn_host_place->root->spill = spill;
        wrap(files, &in_files);
        wrap(&tn_host_source, &in_ram);
        inner_remap = tn_host_remap;
        tn_host_remap = limited_remap;
    }
    tn_unlock();
    if (spill) {
        tn_at_fork(NULL, NULL, in_child);
    }
}

void tn_explain_failure(const tn_failure *failure)
{
    if (tables && failure->place == tn_file_place && failure->code > 0 && !tn_injecting_faults()) {
        members[tables - 1].table->spill_error = (uint64_t)failure->code;
    }
}
