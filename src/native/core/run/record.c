/* The supervisor's file is divided into parts of PART_SIZE. The first holds the directory, and each
 * of the others can hold a record. _tenure_run/report/structs.py must change with these structs. */
#include "run/record.h"

#include "allocator/allocator.h"
#include "allocator/place.h"
#include "allocator/sites.h"
#include "allocator/tracer.h"
#include "lines/interpreter.h"
#include "os/host_source.h"
#include "os/lock.h"
#include "os/pages.h"
#include "os/process.h"
#include "run/os/shared_file.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#define PART_SIZE ((size_t)8 << 20) /* pages that are never written cost nothing */
#define MAX_RECORDS 1024

/* The supervisor asks the kernel which pages of such a block were ever touched. */
#define LARGE_BLOCK ((size_t)1 << 20)
#define MAX_BLOCKS 4096

typedef struct {
    size_t record_size, count;
    atomic_int
        owners[MAX_RECORDS]; /* process ids. The supervisor clears a record, then its owner */
} directory;

typedef struct {
    const tn_block *block;
    size_t serial, address, size, row;
} large_block;

typedef struct {
    atomic_bool ready;
    bool forked;
    uintptr_t python;
    size_t
        inherited; /* anonymous bytes at the start, which a forked child shares with its parent */
    size_t cached; /* as of the last change, while the tracer's figure is a sample */

    /* The supervisor reads without a lock. These tell it whether the heap was still meanwhile. */
    atomic_size_t large_allocated, large_freed, trimming;

    size_t block_count, named_rows, names_size;
    atomic_size_t trace_size;
    tn_tracer tracer;
    large_block blocks[MAX_BLOCKS];
    size_t small[TN_TRACE_ROWS]; /* each row's bytes on the host that are not in `blocks` */
    char names[2 << 20];         /* of the rows in order, each ended by a zero */
    char trace[5 << 20];
} process_record;

_Static_assert(sizeof(process_record) <= PART_SIZE, "a record must fit in its part of the file");

atomic_bool tn_has_record;
static process_record *record;
static char link_to_file[TN_LINK_SIZE]; /* a copy, as the program may change its environment */

static void name_new_rows(void)
{
    while (record->named_rows < record->tracer.rows_used) {
        uint16_t site = record->tracer.rows[record->named_rows].site;
        const char *text = site ? tn_site_text(site) : "";
        size_t size = strlen(text) + 1;
        /* Each row that is still to come needs at least the byte of an empty name. */
        size = record->names_size + size + TN_TRACE_ROWS <= sizeof record->names ? size : 1;
        memcpy(record->names + record->names_size, text, size - 1);
        atomic_thread_fence(memory_order_release);
        record->names_size += size;
        record->named_rows++;
    }
}

static bool add_block(size_t row, const tn_block *block, size_t size)
{
    if (record->block_count == MAX_BLOCKS) {
        return false;
    }
    record->blocks[record->block_count] =
        (large_block){block, record->large_allocated, block->address, size, row};
    record->block_count++;
    return true;
}

static bool remove_block(const tn_block *block)
{
    for (size_t each = record->block_count; each-- > 0;) {
        if (record->blocks[each].block == block) {
            record->blocks[each] = record->blocks[record->block_count - 1];
            record->block_count--;
            return true;
        }
    }
    return false;
}

static void changed(const tn_trace_row *row, const tn_allocation *allocation, bool charged)
{
    const tn_block *block = allocation->block;
    const tn_pool *usual = tn_host_place->pool;
    size_t size = allocation->entry->size, number = (size_t)(row - record->tracer.rows);
    name_new_rows();
    if (block->pool->place->index != tn_host_place->index) {
        return;
    }
    record->cached = tn_pool_cached(usual) + (block->pool == usual && !charged ? size : 0);
    size_t *small = &record->small[number];
    if (size < LARGE_BLOCK || !(charged ? add_block(number, block, size) : remove_block(block))) {
        *small = charged ? *small + size : *small - tn_min(*small, size);
    }
    if (size >= LARGE_BLOCK) {
        *(charged ? &record->large_allocated : &record->large_freed) += 1;
    }
}

static void trimming(bool begins)
{
    if (begins) {
        record->trimming++;
    } else if (record->trimming) {
        record->trimming--;
        record->cached = tn_pool_cached(tn_host_place->pool);
    }
}

static const tn_trace_observer observer = {changed, trimming};

/* Returns NULL if the supervisor is gone, is of another version, or has no record left. */
static process_record *claim_record(void)
{
    directory *all = tn_map_shared(link_to_file, 0, sizeof *all, false);
    if (!all) {
        return NULL;
    }
    size_t count = all->record_size == sizeof(process_record) ? tn_min(all->count, MAX_RECORDS) : 0;
    size_t at = 0;
    int self = tn_process_id();
    while (at < count && !atomic_compare_exchange_strong(&all->owners[at], &(int){0}, self)) {
        at++;
    }
    tn_unmap((uintptr_t)all, sizeof *all);
    return at < count ? tn_map_shared(link_to_file, (at + 1) * PART_SIZE, PART_SIZE, true) : NULL;
}

static void begin(bool forked)
{
    int code = errno;
    record = claim_record();
    if (record) {
        record->forked = forked;
        record->python = tn_python_address();
        tn_lock();
        tn_host_source.measured = true;
        tn_reset_recent(); /* the fast path is not traced */
        tn_tracer_share(&record->tracer, &observer);
        record->inherited = record->tracer.last.resident - record->tracer.last.resident_files;
        record->cached = tn_pool_cached(tn_host_place->pool);
        tn_unlock();
        record->ready = true;
    }
    tn_has_record = record != NULL;
    errno = code;
}

/* The child starts with an empty record, so what it inherits counts once, for its parent. */
static void in_child(void)
{
    if (record) {
        tn_unmap((uintptr_t)record, PART_SIZE);
    }
    begin(true);
}

void tn_record_start(void)
{
    const char *link = getenv("TENURE_REPORT");
    if (!*link_to_file && link && *link && strlen(link) < sizeof link_to_file) {
        strcpy(link_to_file, link);
        begin(false);
        tn_at_fork(NULL, NULL, in_child);
    }
}

void tn_record_leave_trace(const char *json, size_t size)
{
    if (record && size <= sizeof record->trace) {
        memcpy(record->trace, json, size);
        record->trace_size = size;
        tn_lock();
        tn_tracer_sample(&record->tracer);
        tn_unlock();
    }
}
