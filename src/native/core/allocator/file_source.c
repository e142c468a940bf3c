#include "allocator/file_source.h"

#include "common/faults.h"
#include "common/list.h"
#include "os/host_source.h"
#include "os/pages.h"
#include "os/tree.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

/* The freed space that a pool may keep for reuse. The kernel does not know that its contents are
 * dead, and once RAM is short, it would write them out and read them back. */
#define MAX_CACHE ((size_t)4 << 30)
#define CACHE_SHARE 8

/* A fork copies each file that has changed since the last one. So spilled data is spread over
 * several files, and data that the program only reads is copied once. */
#define FILE_SIZE ((size_t)128 << 20)
#define FILE_SHARE 4
#define MAX_FILES 24

tn_mutex tn_files_mutex = TN_MUTEX_INITIALIZER;
static void *mappings_by_address; /* a tree */

/* The source's own functions, named file_*, take the mutex. Callers of the others hold it. */

static int compare(const void *left, const void *right)
{
    const tn_mapping *a = left, *b = right;
    return (a->base >= b->base + b->size) - (b->base >= a->base + a->size);
}

static tn_mapping *mapping_at(uintptr_t address)
{
    return tn_tree_find(&mappings_by_address, &(tn_mapping){.base = address, .size = 1}, compare);
}

static void unmap(tn_mapping *mapping)
{
    tn_tree_remove(&mappings_by_address, mapping, compare);
    LIST_REMOVE(&mapping->file->mappings, mapping);
    mapping->file->mapped -= mapping->size;
    tn_unmap(mapping->base, mapping->size);
    free(mapping);
}

void tn_file_drop_snapshot(tn_file *file)
{
    if (file->snapshot) {
        tn_disk_close(file->snapshot);
        free(file->snapshot);
        file->snapshot = NULL;
    }
}

void tn_file_advise(const tn_mapping *mapping)
{
    if (mapping->file->has_small_holes) {
        tn_prefer_single_pages(mapping->base, mapping->size);
    } else if (mapping->huge) {
        tn_prefer_huge_pages(mapping->base, mapping->size);
    }
}

static void close_file(tn_file_source *source, tn_file *file)
{
    while (file->mappings) {
        unmap(file->mappings);
    }
    uintptr_t offset;
    size_t size;
    while (tn_heap_drop_any(&file->ranges, &offset, &size)) {
    }
    tn_file_drop_snapshot(file);
    tn_disk_close(&file->disk);
    LIST_REMOVE(&source->files, file);
    free(file);
}

void tn_file_retire(tn_file_source *source, tn_file *file)
{
    source->current = source->current == file ? NULL : source->current;
    if (!file->mappings) {
        close_file(source, file);
    }
}

static int create_file(tn_file_source *source, const char *path)
{
    tn_file *file = tn_calloc(1, sizeof *file);
    if (!file || !tn_heap_add(&file->ranges, 0, TN_MAX_SIZE, TN_CACHED)) {
        free(file);
        return ENOMEM;
    }
    LIST_PUSH(&source->files, file);
    file->named = file->keeps_freed = path != NULL;
    int code = tn_disk_create(&file->disk, source->folder, path);
    if (code) {
        close_file(source, file);
    } else {
        source->current = file;
    }
    return code;
}

/* Ensures that there is a current file, and that it is open. If the program has closed its
 * descriptor, a named file is opened again. A scratch file cannot be, so a new one is created. */
static int open_current(tn_file_source *source)
{
    tn_file *file = source->current;
    if (file && tn_disk_is_open(&file->disk)) {
        return 0;
    }
    if (file && file->named) {
        return tn_disk_reopen(&file->disk);
    }
    if (file) {
        tn_file_retire(source, file);
    }
    return create_file(source, NULL);
}

/* Starts another file if `size` more bytes would make the current one too large a part of the
 * whole. If that fails, the current one goes on growing. */
static void rotate(tn_file_source *source, size_t size)
{
    size_t files = 0, total = 0, mapped = source->current->mapped;
    for (const tn_file *file = source->files; file; file = file->next) {
        files++;
        total += file->mapped;
    }
    if (mapped && files < MAX_FILES && mapped + size > FILE_SIZE &&
        mapped + size > total / FILE_SHARE) {
        (void)!create_file(source, NULL);
    }
}

/* Maps a range of the file at reserved addresses, or unmaps them on failure. */
static int back_with_file(tn_file *file, uintptr_t base, size_t size, size_t offset)
{
    bool dirty = file->has_old_data && offset < file->disk.size;
    int code = tn_disk_map(&file->disk, offset, size, base, true);
    /* tn_disk_reserve checks the descriptor again, which confirms that the right file was
     * mapped. */
    if (!code && (code = tn_disk_reserve(&file->disk, offset, size)) &&
        tn_disk_is_open(&file->disk)) {
        (void)tn_disk_punch(base, size); /* the part that was reserved */
    }
    if (code) {
        tn_unmap(base, size);
    } else if (dirty) {
        memset((void *)base, 0, size);
    }
    return code;
}

static int add_mapping(tn_file *file, size_t size, bool to_grow, uintptr_t *base)
{
    tn_file_drop_snapshot(file); /* its disk space may be needed */
    if (tn_disk_cannot_fit(&file->disk, size)) {
        return ENOSPC; /* checked first, since mapping that much may fail too */
    }
    size_t dirty;
    tn_block *range = tn_heap_alloc(&file->ranges, size, TN_MAX_SIZE, &dirty);
    tn_mapping *new = range && range->size == size ? tn_malloc(sizeof *new) : NULL;
    int code = new ? tn_reserve_addresses(size, to_grow, base) : ENOMEM;
    if (!code && !(code = back_with_file(file, *base, size, range->address))) {
        *new = (tn_mapping){.base = *base, .size = size, .range = range, .file = file};
        if (tn_tree_add(&mappings_by_address, new, compare)) {
            LIST_PUSH(&file->mappings, new);
            file->mapped += size;
            new->huge = !to_grow && (size | range->address) % TN_HUGE_PAGE == 0;
            tn_file_advise(new);
            return 0;
        }
        tn_unmap(*base, size);
        code = ENOMEM;
    }
    free(new);
    if (range) {
        tn_heap_free(range, TN_CACHED);
    }
    return code;
}

static int extend_mapping(tn_mapping *mapping, size_t size)
{
    tn_file_drop_snapshot(mapping->file);
    uintptr_t end = mapping->base + mapping->size;
    size_t more = size - mapping->size, offset = mapping->range->address + mapping->size;
    int code =
        tn_heap_grow_block(mapping->range, size) ? tn_reserve_addresses_at(end, more) : EEXIST;
    if (!code && !(code = back_with_file(mapping->file, end, more, offset))) {
        mapping->size = size;
        mapping->file->mapped += more;
    }
    tn_heap_shrink_block(mapping->range, mapping->size);
    return code;
}

/* Drops the huge page's worth of the file around `offset` from the page cache. */
static void evict_around(const tn_file *file, size_t offset)
{
    size_t start = offset / TN_HUGE_PAGE * TN_HUGE_PAGE, end = start + TN_HUGE_PAGE;
    for (const tn_mapping *each = file->mappings; each; each = each->next) {
        size_t own = each->range->address, first = own > start ? own : start;
        size_t last = tn_min(own + each->size, end);
        if (first < last) {
            tn_discard_pages(each->base + (first - own), last - first);
        }
    }
    tn_disk_evict(&file->disk, start, TN_HUGE_PAGE);
}

/* A write needs disk space for all of the folio that it touches, which may be a huge page. If part
 * of that is a hole and the disk is full, the write is a SIGBUS. So this leaves the ends of the
 * range that are not whole huge pages, unless single pages would be fast enough. Returns whether
 * all of the range is now a hole. */
static bool punch(const tn_file_source *source, const tn_mapping *mapping, uintptr_t address,
                  size_t size)
{
    tn_file *file = mapping->file;
    size_t offset = mapping->range->address + (address - mapping->base);
    size_t head = tn_min(size, -offset % TN_HUGE_PAGE);
    size_t middle = (size - head) / TN_HUGE_PAGE * TN_HUGE_PAGE;
    if (middle < size && !file->has_small_holes) {
        if (!source->holds_little) {
            (void)tn_disk_punch(address + head, middle);
            return false;
        }
        file->has_small_holes = true;
        for (const tn_mapping *each = file->mappings; each; each = each->next) {
            tn_file_advise(each);
        }
    }
    /* The kernel cannot split a folio that is dirty, and would fill the hole at the next write. */
    if (offset % TN_HUGE_PAGE) {
        evict_around(file, offset);
    }
    if ((offset + size) % TN_HUGE_PAGE) {
        evict_around(file, offset + size);
    }
    return tn_disk_punch(address, size);
}

/* Frees what backs whole pages of a mapping: disk space, or the RAM of a private copy. */
static void discard(const tn_file_source *source, const tn_mapping *mapping, uintptr_t address,
                    size_t size)
{
    tn_file *file = mapping->file;
    tn_file_drop_snapshot(file);
    if (file->private) {
        tn_discard_pages(address, size);
    } else if (!file->keeps_freed && !punch(source, mapping, address, size)) {
        file->has_old_data = true;
    }
}

static int file_acquire(tn_source *source, size_t size, bool to_grow, uintptr_t *base)
{
    tn_file_source *self = (tn_file_source *)source;
    tn_mutex_lock(&tn_files_mutex);
    int code = EBADF;
    for (int tries = 3; tries-- && code == EBADF;) { /* another thread may close it meanwhile */
        code = open_current(self);
        if (!code && !to_grow) {
            rotate(self, size);
        }
        code = code ? code
                    : add_mapping(self->current, tn_round_up(size, tn_page_size()), to_grow, base);
    }
    tn_mutex_unlock(&tn_files_mutex);
    return code;
}

static int file_extend(tn_source *source, uintptr_t base, size_t size, size_t new_size)
{
    (void)size;
    tn_file_source *self = (tn_file_source *)source;
    new_size = tn_round_up(new_size, tn_page_size());
    tn_mutex_lock(&tn_files_mutex);
    int code = open_current(self);
    tn_mapping *mapping = mapping_at(base);
    if (!code && !(mapping && mapping->file == self->current)) {
        code = EEXIST;
    } else if (!code && new_size > mapping->size) {
        code = extend_mapping(mapping, new_size);
    }
    tn_mutex_unlock(&tn_files_mutex);
    return code == EBADF ? EEXIST : code;
}

static void file_release(tn_source *source, uintptr_t base, size_t size)
{
    (void)size;
    tn_file_source *self = (tn_file_source *)source;
    tn_mutex_lock(&tn_files_mutex);
    tn_mapping *mapping = mapping_at(base);
    tn_file *file = mapping->file;
    discard(self, mapping, base, mapping->size);
    if (!file->keeps_freed) {
        tn_heap_free(mapping->range, TN_CACHED);
    }
    unmap(mapping);
    if (file != self->current) {
        tn_file_retire(self, file);
    }
    tn_mutex_unlock(&tn_files_mutex);
}

static void file_abandon(tn_source *source, uintptr_t address, size_t size)
{
    if (tn_whole_pages(&address, &size)) {
        tn_mutex_lock(&tn_files_mutex);
        discard((tn_file_source *)source, mapping_at(address), address, size);
        tn_mutex_unlock(&tn_files_mutex);
    }
}

static void file_trim(tn_source *source)
{
    tn_mutex_lock(&tn_files_mutex);
    for (tn_file *file = ((tn_file_source *)source)->files; file; file = file->next) {
        tn_file_drop_snapshot(file);
    }
    tn_mutex_unlock(&tn_files_mutex);
}

/* This punches no holes: the kernel frees a scratch file once no process has it mapped. */
static void file_destroy(tn_source *source)
{
    tn_file_source *self = (tn_file_source *)source;
    tn_mutex_lock(&tn_files_mutex);
    while (self->files) {
        close_file(self, self->files);
    }
    tn_mutex_unlock(&tn_files_mutex);
    free(self);
}

tn_source *tn_file_source_create_lazily(const char *folder)
{
    tn_file_source *self = tn_calloc(1, sizeof *self + strlen(folder) + 1);
    if (!self) {
        return NULL;
    }
    strcpy(self->folder, folder);
    self->source = (tn_source){
        .alignment = tn_host_source.alignment,
        .granule = tn_page_size(),
        .cache_limit = tn_min(MAX_CACHE, tn_host_ram() / CACHE_SHARE),
        .on_host = true,
        .is_file = true,
        .acquire = file_acquire,
        .release = file_release,
        .extend = file_extend,
        .abandon = file_abandon, /* no purge, since a hole loses its reserved space */
        .trim = file_trim,
        .destroy = file_destroy,
    };
    return &self->source;
}

int tn_file_source_create(const char *folder, const char *path, tn_source **source)
{
    tn_file_source *self = (tn_file_source *)tn_file_source_create_lazily(folder);
    if (!self) {
        return ENOMEM;
    }
    self->source.persistent = path != NULL;
    tn_mutex_lock(&tn_files_mutex);
    int code = create_file(self, path);
    tn_mutex_unlock(&tn_files_mutex);
    if (code) {
        free(self);
    } else {
        *source = &self->source;
    }
    return code;
}

bool tn_file_locate(uintptr_t address, char name[PATH_MAX], size_t *offset)
{
    tn_mutex_lock(&tn_files_mutex);
    const tn_mapping *mapping = mapping_at(address);
    if (mapping) {
        strcpy(name, mapping->file->disk.name);
        *offset = mapping->range->address + (address - mapping->base);
    }
    tn_mutex_unlock(&tn_files_mutex);
    return mapping != NULL;
}

void tn_file_zero(uintptr_t address, size_t size)
{
    static const char zeros[4096];
    for (size_t step; size; address += step, size -= step) {
        step = tn_min(size, sizeof zeros - address % sizeof zeros);
        if (memcmp((void *)address, zeros, step) != 0) {
            memset((void *)address, 0, step);
        }
    }
}
