#include "allocator/snapshot.h"

#include "allocator/file_source.h"
#include "allocator/pool.h"
#include "common/faults.h"
#include "os/pages.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

/* For the fork in progress. */
static size_t total_shared;
static bool can_copy_on_write;

static void for_each_file(void (*visit)(tn_pool *pool, tn_file *file))
{
    for (tn_pool *pool = tn_pools; pool; pool = pool->next) {
        if (pool->source && pool->source->is_file) {
            for (tn_file *file = ((tn_file_source *)pool->source)->files, *next; file;
                 file = next) {
                next = file->next;
                visit(pool, file);
            }
        }
    }
}

static size_t shared_size(const tn_file *file)
{
    return file->private ? 0 : file->mapped;
}

static void add_to_total(tn_pool *pool, tn_file *file)
{
    (void)pool;
    total_shared += shared_size(file);
}

/* Maps `disk` over every mapping of a file. Returns false if that fails for any of them. */
static bool remap(const tn_file *file, const tn_disk_file *disk, bool shared)
{
    bool all = true;
    for (const tn_mapping *each = file->mappings; each; each = each->next) {
        all &= tn_disk_map(disk, each->range->address, each->size, each->base, shared) == 0;
        tn_file_advise(each);
    }
    return all;
}

/* Copies each run of allocated blocks, in whole pages. */
static int copy_mapping(const tn_pool *pool, const tn_mapping *mapping, tn_disk_file *copy)
{
    const tn_region *region = tn_pool_region_at(pool, mapping->base);
    int code = 0;
    for (const tn_block *block = region ? &region->first : NULL; block && !code;
         block = block->above) {
        if (block->state == TN_ALLOCATED) {
            uintptr_t start = block->address & ~(tn_page_size() - 1);
            while (block->above && block->above->state == TN_ALLOCATED) {
                block = block->above;
            }
            size_t size = tn_round_up(block->address + block->size, tn_page_size()) - start;
            size_t offset = mapping->range->address + (start - mapping->base);
            if (!can_copy_on_write) { /* the child will write to the copy, a huge page at a time */
                size_t before = offset % TN_HUGE_PAGE;
                code = tn_disk_reserve(copy, offset - before,
                                       tn_round_up(before + size, TN_HUGE_PAGE));
            }
            code = code ? code : tn_disk_write(copy, offset, size, start);
        }
    }
    return code;
}

static int take_snapshot(const tn_pool *pool, tn_file *file)
{
    tn_file_drop_snapshot(file);
    tn_disk_file *copy = file->snapshot = tn_malloc(sizeof *copy);
    int code = copy ? tn_disk_create(copy, ((tn_file_source *)pool->source)->folder, NULL) : ENOMEM;
    size_t size = shared_size(file);
    if (!code && tn_disk_cannot_fit(copy, size < pool->live ? size : pool->live)) {
        code = ENOSPC;
    }
    /* Start watching before the copy, because other threads may be writing. */
    file->snapshot_is_watched = !code && can_copy_on_write && tn_disk_reports_writes(copy) &&
                                tn_disk_watch(&file->disk) && remap(file, &file->disk, true);
    code = code ? code : tn_disk_extend(copy, file->disk.size);
    for (const tn_mapping *each = file->mappings; each && !code; each = each->next) {
        code = copy_mapping(pool, each, copy);
    }
    if (code) {
        tn_file_drop_snapshot(file);
    }
    return code;
}

/* Live data stays where it is in the file, and nothing new is allocated there. */
static void retire_regions(const tn_pool *pool, const tn_file *file)
{
    for (const tn_mapping *each = file->mappings; each; each = each->next) {
        tn_region *region = tn_pool_region_at(pool, each->base);
        if (region) { /* unless another thread is just adding or releasing it */
            tn_heap_retire(region);
        }
    }
}

/* If no copy can be made, the parent must stop writing to the file. So it switches to copy-on-write
 * too, and then needs as much RAM as it would without Tenure. A named file is the exception,
 * because it must receive the parent's writes. */
static void share_without_copy(const tn_pool *pool, tn_file *file, int cause)
{
    retire_regions(pool, file);
    file->keeps_freed = true;
    if (!file->named) {
        file->private = can_copy_on_write && remap(file, &file->disk, false);
        tn_file_retire((tn_file_source *)pool->source, file);
    }
    const char *result = file->private
                             ? "Later writes to the arrays in it will take RAM, outside any budget"
                         : tn_disk_is_open(&file->disk)
                             ? "The child will see what its parent later writes to the arrays in it"
                             : "The child will see its parent's later writes to the arrays in it, "
                               "and crash on its own";
    fprintf(stderr, "tenure: cannot copy %s for a forked child (%s). %s.\n", file->disk.name,
            strerror(cause), result);
}

static void prepare(tn_pool *pool, tn_file *file)
{
    if (file->private || !file->mappings) {
        return;
    }
    tn_pool_flush_quarantine(pool);
    bool up_to_date = file->snapshot && can_copy_on_write && tn_disk_is_open(file->snapshot) &&
                      tn_disk_is_unchanged(&file->disk);
    if (!up_to_date && file->named && !tn_disk_is_open(&file->disk)) {
        (void)!tn_disk_reopen(&file->disk); /* a copy can be made without it */
    }
    int code = up_to_date ? 0 : take_snapshot(pool, file);
    if (code) {
        share_without_copy(pool, file, code);
    }
}

static void keep_if_watched(tn_pool *pool, tn_file *file)
{
    (void)pool;
    if (!file->snapshot_is_watched) {
        tn_file_drop_snapshot(file);
    }
}

static void detach(tn_pool *pool, tn_file *file)
{
    /* If copy-on-write would exceed its limits, the child has the copy to itself, and writes to
     * that. */
    bool owns_copy = file->snapshot && !can_copy_on_write;
    if (!file->private && !remap(file, file->snapshot ? file->snapshot : &file->disk, owns_copy)) {
        for (const tn_mapping *each = file->mappings; each; each = each->next) {
            tn_make_read_only(each->base, each->size); /* the last resort */
        }
        owns_copy = false;
    }
    tn_disk_close(&file->disk);
    if (owns_copy) {
        file->disk = *file->snapshot;
        free(file->snapshot);
        file->snapshot = NULL;
    }
    tn_file_drop_snapshot(file);
    file->private = !owns_copy;
    file->named = file->keeps_freed = false;
    retire_regions(pool, file);
    tn_file_retire((tn_file_source *)pool->source, file);
}

void tn_snapshots_before_fork(void)
{
    total_shared = 0;
    for_each_file(add_to_total);
    can_copy_on_write = !total_shared || tn_copy_on_write_fits(total_shared);
    for_each_file(prepare);
}

void tn_snapshots_in_parent(void)
{
    for_each_file(keep_if_watched);
}

void tn_snapshots_in_child(void)
{
    for_each_file(detach);
}
