#include "allocator/tracer.h"

#include "allocator/inspect.h"
#include "allocator/place.h"
#include "os/pages.h"
#include "os/process.h"

#include <string.h>

#define FIRST_WIDTH 0.004 /* seconds. A sample takes tens of microseconds */

atomic_bool tn_any_tracer;
static tn_tracer *tracers;

/* It is not in the list, so that a forked child can forget it without writing to it. */
static tn_tracer *shared;
static const tn_trace_observer *shared_observer;

/* What malloc takes of the host is traced as a place of its own, so that the host's figures stay
 * those of arrays, which a budget limits. */
static const tn_place from_malloc;

static double seconds(void)
{
    return (double)tn_monotonic_ns() / 1e9;
}

static void raise_to(size_t *maximum, size_t value)
{
    *maximum = value > *maximum ? value : *maximum;
}

static void merge(tn_interval *into, const tn_interval *other)
{
    raise_to(&into->resident, other->resident);
    raise_to(&into->resident_files, other->resident_files);
    for (int place = 0; place < TN_TRACED_PLACES; place++) {
        raise_to(&into->live[place], other->live[place]);
        raise_to(&into->cached[place], other->cached[place]);
    }
}

/* Takes a sample. Returns the highest resident size that is known since the last sample. Only the
 * kernel's peak shows memory that came and went in between, as LAPACK's scratch does. */
static size_t measure(tn_tracer *tracer)
{
    size_t before = tracer->high_water;
    tn_resident resident;
    if (tn_read_resident(&resident)) {
        tracer->last.resident = resident.total;
        tracer->last.resident_files = resident.in_files;
        tracer->high_water = resident.peak;
    }
    for (int place = 0; place < TN_TRACED_PLACES && tracer->places[place].place; place++) {
        tracer->last.live[place] = tracer->places[place].live;
        tracer->last.cached[place] = tn_place_cached(tracer->places[place].place);
    }
    return before && tracer->high_water > before ? tracer->high_water : tracer->last.resident;
}

static void double_width(tn_tracer *tracer)
{
    for (size_t each = 0; each < TN_INTERVALS / 2; each++) {
        tracer->intervals[each] = tracer->intervals[2 * each];
        merge(&tracer->intervals[each], &tracer->intervals[2 * each + 1]);
    }
    memset(tracer->intervals + TN_INTERVALS / 2, 0, sizeof tracer->intervals / 2);
    tracer->interval /= 2;
    tracer->width *= 2;
}

/* The pools have not changed since the last tick, so one sample covers all the time since then. */
static void advance(tn_tracer *tracer, bool must_sample)
{
    tracer->now = seconds() - tracer->start;
    if (tracer->now < (double)(tracer->interval + 1) * tracer->width && !must_sample) {
        return;
    }
    while (tracer->now >= TN_INTERVALS * tracer->width) {
        double_width(tracer);
    }
    size_t max_resident = measure(tracer);
    size_t current = (size_t)(tracer->now / tracer->width);
    for (size_t each = tracer->interval; each <= current; each++) {
        merge(&tracer->intervals[each], &tracer->last);
        raise_to(&tracer->intervals[each].resident, max_resident);
    }
    tracer->interval = current;
}

/* Returns the place's number in this tracer, or -1 if there are too many places. */
static int place_of(tn_tracer *tracer, const tn_place *place)
{
    for (int number = 0; number < TN_TRACED_PLACES; number++) {
        if (!tracer->places[number].place) {
            const void *key = place->index ? (const void *)place->index : place;
            uint8_t space = 0;
            while (tracer->spaces[space].key && tracer->spaces[space].key != key) {
                space++;
            }
            tracer->spaces[space].key = key;
            tracer->places[number] = (tn_traced_place){.place = place,
                                                       .id = place->root ? place->root->id : 0,
                                                       .space = space,
                                                       .is_malloc = place == &from_malloc};
        }
        if (tracer->places[number].place == place) {
            return number;
        }
    }
    return -1;
}

/* A row is never removed, so a line's frees find the same row as its allocations. */
static tn_trace_row *row_of(tn_tracer *tracer, int place, uint16_t site)
{
    for (size_t at = site * 37u + (size_t)place * 1009u;; at++) {
        uint16_t *slot = &tracer->rows_by_hash[at % (sizeof tracer->rows_by_hash / sizeof *slot)];
        if (!*slot && site && tracer->rows_used >= TN_TRACED_LINES) {
            return row_of(tracer, place, 0);
        }
        if (!*slot) {
            tracer->rows[tracer->rows_used] =
                (tn_trace_row){.place = (uint16_t)place, .site = site};
            *slot = (uint16_t)++tracer->rows_used;
        }
        tn_trace_row *row = &tracer->rows[*slot - 1];
        if (row->place == place && row->site == site) {
            return row;
        }
    }
}

/* Returns the row that changed, or NULL if none did. */
static tn_trace_row *record(tn_tracer *tracer, tn_trace_event event, const tn_place *where,
                            tn_entry entry)
{
    int number = place_of(tracer, entry.account == tn_malloc_account ? &from_malloc : where);
    if (number < 0) {
        return NULL;
    }
    tn_trace_row *row = row_of(tracer, number, entry.site);
    tn_traced_place *place = &tracer->places[number];
    tn_address_space *space = &tracer->spaces[place->space];
    size_t size = entry.size;
    if (event == TN_SPILLED) {
        row->spilled += size;
        return NULL;
    }
    if (event == TN_CREDITED && (size > row->live || !row->blocks)) {
        return row; /* an allocation that is older than the shared tracer */
    }
    /* A new peak only increments the epoch. Each row then saves its share of that peak just before
     * it next changes. */
    row->at_peak = row->epoch == space->epoch ? row->at_peak : row->live;
    row->epoch = space->epoch;

    bool more = event == TN_CHARGED, is_new = more && tracer->running;
    size_t change = more ? size : 0 - size;
    row->live += change;
    place->live += change;
    space->live += change;
    row->blocks = more ? row->blocks + 1 : row->blocks - 1;
    row->total += is_new ? size : 0;
    row->count += is_new;
    raise_to(&row->peak, row->live);
    raise_to(&place->peak, place->live);
    raise_to(&tracer->intervals[tracer->interval].live[number], place->live);
    if (space->live > space->peak) {
        space->peak = space->live;
        space->peak_time = tracer->now;
        space->epoch++;
    }
    return row;
}

static void count_live(const tn_block *block, tn_entry entry, void *tracer)
{
    if (entry.account->place) {
        (void)record(tracer, TN_CHARGED, block->pool->place, entry);
    }
}

static void add_places(tn_tracer *tracer)
{
    (void)place_of(tracer, tn_host_place);
    (void)place_of(tracer, tn_file_place);
    for (const tn_pool *pool = tn_pools; pool; pool = pool->next) {
        (void)place_of(tracer, pool->place);
    }
}

static void run(tn_tracer *tracer)
{
    tracer->start = seconds();
    tracer->width = FIRST_WIDTH;
    tracer->running = true;
    tn_any_tracer = true;
    tn_tracer_sample(tracer);
}

void tn_tracer_start(tn_tracer *tracer)
{
    add_places(tracer);
    for (int place = 0; place < TN_TRACED_PLACES && tracer->places[place].place; place++) {
        if (!tracer->places[place].is_malloc) {
            tn_each_entry(tracer->places[place].place, count_live, tracer);
        }
    }
    LIST_PUSH(&tracers, tracer);
    run(tracer);
}

void tn_tracer_share(tn_tracer *tracer, const tn_trace_observer *observer)
{
    add_places(tracer);
    shared = tracer;
    shared_observer = observer;
    run(tracer);
}

void tn_tracer_forget_shared(void)
{
    shared = NULL;
    tn_any_tracer = tracers != NULL;
}

void tn_tracer_stop(tn_tracer *tracer)
{
    if (tracer->running) {
        tn_tracer_sample(tracer);
        tracer->running = false;
        LIST_REMOVE(&tracers, tracer);
        tn_any_tracer = tracers || shared;
    }
}

void tn_tracer_sample(tn_tracer *tracer)
{
    if (tracer->running) {
        advance(tracer, true);
    }
}

void tn_trace_tick(void)
{
    for (tn_tracer *tracer = tracers; tracer; tracer = tracer->next) {
        advance(tracer, false);
    }
    if (shared) {
        advance(shared, false);
    }
}

void tn_trace(tn_trace_event event, const tn_allocation *allocation)
{
    const tn_place *place = allocation->block->pool->place;
    tn_entry entry = *allocation->entry;
    if (!entry.account->place) {
        return; /* the old block of a reallocation, which was already credited */
    }
    for (tn_tracer *tracer = tracers; tracer; tracer = tracer->next) {
        (void)record(tracer, event, place, entry);
    }
    const tn_trace_row *row = shared ? record(shared, event, place, entry) : NULL;
    if (row) {
        shared_observer->changed(row, allocation, event == TN_CHARGED);
    }
}

void tn_trace_trimming(bool begins)
{
    if (shared) {
        shared_observer->trimming(begins);
    }
}
