/* Records how much memory each line holds, and how the totals change over time, in a fixed amount
 * of memory. It has no thread: the allocator calls it. Callers hold the allocator's lock. */
#ifndef TN_TRACER_H
#define TN_TRACER_H

#include "allocator/pool.h"

#include <stdatomic.h>

#define TN_TRACED_PLACES 20
#define TN_TRACE_ROWS 4096
#define TN_INTERVALS 512

/* One line's memory in one place. When rows run short, new lines share the row of site 0. */
typedef struct {
    uint8_t place; /* the place's number plus one, or 0 for an unused row */
    uint16_t site;
    size_t live, blocks, peak;
    size_t total, count, spilled; /* since the start */
    size_t at_peak;               /* read it through tn_row_at_peak */
    uint64_t epoch;
} tn_trace_row;

/* Places that share an address space, as the host and its files do, have one combined peak. */
typedef struct {
    const tn_index *index;
    size_t live, peak;
    uint64_t epoch; /* how many times the peak has risen */
    double peak_time;
} tn_address_space;

typedef struct {
    const tn_place *place;
    uint8_t space;
    size_t live, peak;
} tn_traced_place;

/* The maximum of each figure during one interval. The resident sizes are samples. */
typedef struct {
    size_t resident, resident_files;
    size_t live[TN_TRACED_PLACES], cached[TN_TRACED_PLACES];
} tn_interval;

/* All zeros, until it starts. */
typedef struct tn_tracer {
    struct tn_tracer *prev, *next;
    bool running;
    double start, now; /* in seconds; `now` is relative to `start` */
    double width;      /* of an interval; it doubles when the intervals run out */
    size_t interval, rows_used;
    tn_interval last;  /* the latest sample */
    size_t high_water; /* the kernel's peak resident size, at that sample */
    tn_traced_place places[TN_TRACED_PLACES];
    tn_address_space spaces[TN_TRACED_PLACES];
    tn_trace_row rows[TN_TRACE_ROWS];
    tn_interval intervals[TN_INTERVALS];
} tn_tracer;

extern atomic_bool tn_any_tracer;

/* Needs no lock. */
static inline bool tn_tracing(void)
{
    return __builtin_expect(atomic_load_explicit(&tn_any_tracer, memory_order_relaxed), 0);
}

/* A new tracer counts what is already live, in every place that has a pool. */
void tn_tracer_start(tn_tracer *tracer);
void tn_tracer_stop(tn_tracer *tracer);

/* Brings a running tracer's timeline up to now, with a fresh sample. */
void tn_tracer_sample(tn_tracer *tracer);

size_t tn_row_at_peak(const tn_tracer *tracer, const tn_trace_row *row);

/* These update every running tracer. Call tn_trace_tick before anything that changes a pool. */
typedef enum { TN_CHARGED, TN_CREDITED, TN_SPILLED } tn_trace_event;
void tn_trace_tick(void);
void tn_trace(tn_trace_event event, const tn_place *place, tn_entry entry);

#endif
