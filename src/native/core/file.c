#include "file.h"

#include "disk.h"
#include "faults.h"
#include "host.h"
#include "list.h"

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

typedef struct mapping {
    uintptr_t base;
    size_t size, offset; /* whole pages */
    struct mapping *next;
} mapping;

typedef struct file {
    struct file_source *source;
    tn_disk_file disk;
    mapping *mappings; /* by offset */
    bool inherited;    /* through a fork: it gets no new mappings, and no holes */
    bool has_litter;   /* a hole could not be made, so a gap may not read as zeros */
    struct file *prev, *next;
} file;

typedef struct file_source {
    tn_source source; /* first, so that a source is its file_source */
    file *own;        /* NULL in a forked child, until it needs one */
    char folder[];
} file_source;

/* Guards all files. Never taken under the allocator's lock. */
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static file *files;

/* Caller holds the mutex, as for all that follow but the source's own functions. */
static int create_file(file_source *source, const char *path)
{
    file *new = tn_calloc(1, sizeof *new);
    int code = new ? tn_disk_create(&new->disk, source->folder, path) : ENOMEM;
    if (code) {
        free(new);
        return code;
    }
    new->source = source;
    source->own = new;
    LIST_PUSH(&files, new);
    return 0;
}

/* The link to the mapping that holds an address, or NULL. */
static mapping **find(uintptr_t address, file **owner)
{
    for (*owner = files; *owner; *owner = (*owner)->next) {
        for (mapping **link = &(*owner)->mappings; *link; link = &(*link)->next) {
            if (address - (*link)->base < (*link)->size) {
                return link;
            }
        }
    }
    return NULL;
}

static bool map_over(uintptr_t base, size_t size, int flags, const tn_disk_file *disk,
                     size_t offset)
{
    return mmap((void *)base, size, PROT_READ | PROT_WRITE, flags | MAP_FIXED, disk->descriptor,
                (off_t)offset) != MAP_FAILED;
}

/* Puts a range of the file behind claimed addresses, or gives them up. */
static int back_with_file(file *owner, uintptr_t base, size_t size, size_t offset)
{
    bool dirty = owner->has_litter && offset < owner->disk.size;
    int code = tn_disk_reserve(&owner->disk, offset, size);
    if (!code && !map_over(base, size, MAP_SHARED, &owner->disk, offset)) {
        code = errno;
        (void)tn_disk_punch(&owner->disk, offset, size);
    }
    if (code) {
        (void)munmap((void *)base, size);
    } else if (dirty) {
        memset((void *)base, 0, size);
    }
    return code;
}

/* Uses the first gap in the file, so that a long loop does not make it ever longer. */
static int add_mapping(file *owner, size_t size, bool to_grow, uintptr_t *base)
{
    if (tn_disk_cannot_fit(&owner->disk, size)) {
        return ENOSPC; /* first, since it may not fit among the addresses either */
    }
    size_t offset = 0;
    mapping **link = &owner->mappings;
    for (; *link && (*link)->offset - offset < size; link = &(*link)->next) {
        offset = (*link)->offset + (*link)->size;
    }
    mapping *new = tn_malloc(sizeof *new);
    int code = new ? tn_claim_addresses(size, to_grow, base) : ENOMEM;
    if (code || (code = back_with_file(owner, *base, size, offset))) {
        free(new);
        return code;
    }
    *new = (mapping){*base, size, offset, *link};
    *link = new;
    return 0;
}

static int file_acquire(tn_source *source, size_t size, bool to_grow, uintptr_t *base)
{
    file_source *self = (file_source *)source;
    pthread_mutex_lock(&mutex);
    int code = self->own ? 0 : create_file(self, NULL);
    code = code ? code : add_mapping(self->own, tn_round_up(size, TN_PAGE), to_grow, base);
    pthread_mutex_unlock(&mutex);
    return code;
}

static int file_extend(tn_source *source, uintptr_t base, size_t size, size_t new_size)
{
    (void)source;
    size = tn_round_up(size, TN_PAGE);
    size_t more = tn_round_up(new_size, TN_PAGE) - size;
    if (!more) {
        return 0;
    }
    pthread_mutex_lock(&mutex);
    file *owner;
    mapping *last = *find(base, &owner);
    int code = last->next ? EEXIST : tn_claim_addresses_at(base + size, more);
    if (!code && !(code = back_with_file(owner, base + size, more, last->offset + size))) {
        last->size += more;
    }
    pthread_mutex_unlock(&mutex);
    return code;
}

static void make_hole(file *owner, size_t offset, size_t size)
{
    if (owner->inherited || owner->source->source.persistent ||
        !tn_disk_punch(&owner->disk, offset, size)) {
        owner->has_litter = true;
    }
}

static void remove_mapping(mapping **link)
{
    mapping *old = *link;
    *link = old->next;
    (void)munmap((void *)old->base, old->size);
    free(old);
}

static void file_release(tn_source *source, uintptr_t base, size_t size)
{
    (void)source, (void)size;
    pthread_mutex_lock(&mutex);
    file *owner;
    mapping **link = find(base, &owner);
    make_hole(owner, (*link)->offset, (*link)->size);
    remove_mapping(link);
    pthread_mutex_unlock(&mutex);
}

static void file_abandon(tn_source *source, uintptr_t address, size_t size)
{
    (void)source;
    if (tn_whole_pages(&address, &size)) {
        pthread_mutex_lock(&mutex);
        file *owner;
        const mapping *around = *find(address, &owner);
        make_hole(owner, around->offset + (address - around->base), size);
        pthread_mutex_unlock(&mutex);
    }
}

/* Makes no holes: a child may still be reading, and the kernel frees the file after its last. */
static void file_destroy(tn_source *source)
{
    pthread_mutex_lock(&mutex);
    for (file *each = files, *next; each; each = next) {
        next = each->next;
        if (&each->source->source == source) {
            while (each->mappings) {
                remove_mapping(&each->mappings);
            }
            tn_disk_close(&each->disk);
            LIST_REMOVE(&files, each);
            free(each);
        }
    }
    pthread_mutex_unlock(&mutex);
    free(source);
}

int tn_file_source(const char *folder, const char *path, tn_source **source)
{
    file_source *self = tn_malloc(sizeof *self + strlen(folder) + 1);
    if (!self) {
        return ENOMEM;
    }
    strcpy(self->folder, folder);
    self->source = (tn_source){
        .alignment = tn_host_source.alignment,
        .granule = TN_PAGE,
        .cache_limit = tn_host_source.cache_limit,
        .on_host = true,
        .shared = true,
        .persistent = path != NULL,
        .acquire = file_acquire,
        .release = file_release,
        .extend = file_extend,
        .abandon = file_abandon, /* no purge: a hole is no longer reserved */
        .destroy = file_destroy,
    };
    pthread_mutex_lock(&mutex);
    int code = create_file(self, path);
    pthread_mutex_unlock(&mutex);
    if (code) {
        free(self);
    } else {
        *source = &self->source;
    }
    return code;
}

bool tn_file_locate(uintptr_t address, char name[PATH_MAX], size_t *offset)
{
    pthread_mutex_lock(&mutex);
    file *owner;
    mapping **link = find(address, &owner);
    if (link) {
        strcpy(name, owner->disk.name);
        *offset = (*link)->offset + (address - (*link)->base);
    }
    pthread_mutex_unlock(&mutex);
    return link != NULL;
}

bool tn_files_before_fork(void)
{
    pthread_mutex_lock(&mutex);
    return files != NULL;
}

void tn_files_in_parent(void)
{
    pthread_mutex_unlock(&mutex);
}

/* Copy-on-write pages count against RLIMIT_DATA, all at once, though the kernel would not refuse
 * them: it would refuse every later malloc. So ask whether they fit, with room to spare. */
static bool fits_in_memory(const file *owner)
{
    size_t size = (size_t)64 << 20;
    for (const mapping *each = owner->mappings; each; each = each->next) {
        size += each->size;
    }
    int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
    void *probe = mmap(NULL, size, PROT_READ | PROT_WRITE, flags, -1, 0);
    return probe != MAP_FAILED && munmap(probe, size) == 0;
}

static bool copy_to_scratch(const file *owner, tn_disk_file *copy)
{
    if (tn_disk_create(copy, owner->source->folder, NULL)) {
        return false;
    }
    for (const mapping *each = owner->mappings; each; each = each->next) {
        if (tn_disk_reserve(copy, each->offset, each->size) ||
            !tn_disk_copy(copy, &owner->disk, each->offset, each->size)) {
            tn_disk_close(copy);
            return false;
        }
    }
    return true;
}

/* A file that is still shared keeps its descriptor, for this child's own children. */
static void stop_sharing(file *owner)
{
    static tn_disk_file copy; /* not on the stack: the forking thread's may be small */
    owner->disk.descriptor = tn_disk_is_open(&owner->disk) ? owner->disk.descriptor : -1;
    bool copied = owner->mappings && !fits_in_memory(owner) && copy_to_scratch(owner, &copy);
    if (copied) {
        tn_disk_close(&owner->disk);
        owner->disk = copy;
    }
    int flags = copied ? MAP_SHARED : MAP_PRIVATE | MAP_NORESERVE;
    for (const mapping *each = owner->mappings; each; each = each->next) {
        if (!map_over(each->base, each->size, flags, &owner->disk, each->offset)) {
            (void)mprotect((void *)each->base, each->size, PROT_READ); /* the last resort */
        }
    }
    if (!copied) {
        tn_disk_close(&owner->disk);
    }
}

void tn_files_in_child(void)
{
    for (file *each = files; each; each = each->next) {
        each->inherited = true;
        each->source->own = NULL;
        if (each->disk.descriptor >= 0) {
            stop_sharing(each);
        }
    }
    pthread_mutex_unlock(&mutex);
}
