/* Under `tenure run --report`, each Python process keeps its tracer in memory that it shares with
 * the supervisor, which can therefore read it while the process runs and after it is killed.
 * Callers do not hold the allocator's lock. */
#ifndef TN_RECORD_H
#define TN_RECORD_H

#include "common/base.h"

#include <stdatomic.h>

extern atomic_bool tn_has_record;

static inline bool tn_recording(void)
{
    return atomic_load_explicit(&tn_has_record, memory_order_relaxed);
}

/* Starts the record of this process, and one for each child that it forks, if the environment asks
 * for a report. A second call does nothing. The host's places must exist. */
void tn_record_start(void);

/* Leaves the JSON of a trace for the supervisor, if it fits. */
void tn_record_leave_trace(const char *json, size_t size);

#endif
