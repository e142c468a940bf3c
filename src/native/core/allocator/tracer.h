/* Records what each line holds, and how memory changes with time, in a fixed amount of memory. It
 * has no thread: the allocator calls it. Callers hold the allocator's lock. */
#ifndef TN_TRACER_H
#define TN_TRACER_H

#include "allocator/pool.h"

#include <stdatomic.h>

#define TN_TRACED_PLACES 20
#define TN_TRACE_ROWS 4096
#define TN_MOMENTS 512

/* One line's memory in one place. Once the rows run short, new lines share that of site 0. */
typedef struct {
    uint8_t place; /* one more than its number, or 0 for a free row */
    uint16_t site;
    size_t live, blocks, peak;
    size_t total, count, spilled; /* since the start */
    size_t at_peak;               /* `live` at its side's peak, unless `epoch` is an older one's */
    uint64_t epoch;
} tn_trace_row;

/* Places that share addresses, as the host and its files do, are one side, with one peak. */
typedef struct {
    const tn_index *index;
    size_t live, peak;
    uint64_t epoch; /* counts its peaks */
    double peak_time;
} tn_side;

typedef struct {
    const tn_place *place;
    uint8_t side;
    size_t live, peak;
} tn_traced_place;

/* The most of each figure in one stretch of time. The resident ones are samples. */
typedef struct {
    size_t resident, resident_files;
    size_t live[TN_TRACED_PLACES], cached[TN_TRACED_PLACES];
} tn_moment;

/* All zeros, until it starts. */
typedef struct tn_tracer {
    struct tn_tracer *prev, *next;
    bool running;
    double start, now; /* seconds; the second is from the first */
    double width;      /* of a moment. It doubles when they run out */
    size_t moment, rows_used;
    tn_moment last;    /* the latest sample */
    size_t high_water; /* the kernel's record of resident memory, at that sample */
    tn_traced_place places[TN_TRACED_PLACES];
    tn_side sides[TN_TRACED_PLACES];
    tn_trace_row rows[TN_TRACE_ROWS];
    tn_moment moments[TN_MOMENTS];
} tn_tracer;

extern TN_HIDDEN atomic_bool tn_any_tracer;

/* Needs no lock. */
static inline bool tn_tracing(void)
{
    return __builtin_expect(atomic_load_explicit(&tn_any_tracer, memory_order_relaxed), 0);
}

/* It counts what is already live, in every place that has a pool. */
void tn_tracer_start(tn_tracer *tracer);
void tn_tracer_stop(tn_tracer *tracer);

/* Brings a running tracer's timeline up to now, with a fresh sample. */
void tn_tracer_sample(tn_tracer *tracer);

size_t tn_row_at_peak(const tn_tracer *tracer, const tn_trace_row *row);

/* For all tracers. A tick comes before anything that changes a pool. */
typedef enum { TN_CHARGED, TN_CREDITED, TN_SPILLED } tn_trace_event;
void tn_trace_tick(void);
void tn_trace(tn_trace_event event, const tn_place *place, tn_entry entry);

#endif
