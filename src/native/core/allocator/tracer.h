/* Records how much memory each line holds, and how the totals change over time, in a fixed amount
 * of memory. It has no thread: the allocator calls it. Callers hold the allocator's lock.
 *
 * _tenure_run/report/structs.py reads these structs, and must change with them. */
#ifndef TN_TRACER_H
#define TN_TRACER_H

#include "allocator/pool.h"

#include <stdatomic.h>

#define TN_TRACED_PLACES 20
#define TN_TRACED_LINES 3072
#define TN_TRACE_ROWS (TN_TRACED_LINES + TN_TRACED_PLACES)
#define TN_INTERVALS 512

/* One line's memory in one place. When rows run short, new lines share the row of site 0. */
typedef struct {
    uint16_t place, site;
    size_t live, blocks, peak;
    size_t total, count, spilled; /* since the start */
    size_t at_peak; /* valid only if `epoch` is its address space's; else it is `live` */
    uint64_t epoch;
} tn_trace_row;

/* Places that share an address space, as the host and its files do, have one combined peak. */
typedef struct {
    const void *key; /* their index */
    size_t live, peak;
    uint64_t epoch; /* how many times the peak has risen */
    double peak_time;
} tn_address_space;

typedef struct {
    const tn_place *place;
    uint64_t id; /* of its root account */
    uint8_t space;
    bool is_malloc;
    size_t live, peak;
} tn_traced_place;

/* The maximum of each figure during one interval. The resident sizes are samples. */
typedef struct {
    size_t resident, resident_files;
    size_t live[TN_TRACED_PLACES], cached[TN_TRACED_PLACES];
} tn_interval;

/* All zeros, until it starts. Place 0 is the host, and place 1 is the files. */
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
    uint16_t rows_by_hash[4096]; /* a row's number plus one, or 0 */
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

/* What the owner of the shared tracer is told, beyond what the tracer keeps. */
typedef struct {
    void (*changed)(const tn_trace_row *row, const tn_allocation *allocation, bool charged);
    void (*trimming)(bool begins);
} tn_trace_observer;

/* Starts the one tracer that is in memory shared with another process. It counts only what is
 * allocated from now on, and runs until the process ends. A forked child must forget it first. */
void tn_tracer_share(tn_tracer *tracer, const tn_trace_observer *observer);
void tn_tracer_forget_shared(void);

/* These update every running tracer. Call tn_trace_tick before anything that changes a pool. */
typedef enum { TN_CHARGED, TN_CREDITED, TN_SPILLED } tn_trace_event;
void tn_trace_tick(void);
void tn_trace(tn_trace_event event, const tn_allocation *allocation);

/* Call it before and after a pool gives its cache back to the source. */
void tn_trace_trimming(bool begins);

#endif
