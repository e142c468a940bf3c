/* Decides how much freed memory a pool keeps for reuse. pool.c carries out the decisions. The
 * functions are inline because every allocation and free calls some of them. */
#ifndef TN_CACHE_POLICY_H
#define TN_CACHE_POLICY_H

#include "os/host_source.h"

/* The cache that the host's pool, or a file's, starts with. glibc would keep no more than this. */
#define TN_INITIAL_CACHE ((size_t)64 << 20)

/* The most that the host's pool keeps while a report is being made. A larger cache would raise the
 * peak that is reported well above the one that the program has without Tenure. */
#define TN_MEASURED_CACHE ((size_t)32 << 20)

/* The host's live and cached bytes may exceed its peak by this, plus an eighth of the peak. */
#define TN_CACHE_OVER_PEAK ((size_t)16 << 20)

/* What remains of a cache that was excessive. It is very little, because stale blocks could
 * otherwise crowd out the ones that a loop reuses. */
#define TN_CACHE_AFTER_EXCESS (TN_HUGE_PAGE / 2)

/* In bytes. All zeros is the initial state. */
typedef struct {
    size_t evicted;      /* and not yet needed again */
    size_t wanted_again; /* evicted, and then needed again */
} tn_cache_history;

/* Those pools start with a small cache. The limit rises when the program needs memory again that
 * the pool has evicted, as a loop does. */
static inline size_t tn_cache_limit(const tn_cache_history *history, const tn_source *source)
{
    size_t limit = source->cache_limit, earned = TN_INITIAL_CACHE + history->wanted_again / 2;
    limit = source->measured ? tn_min(limit, TN_MEASURED_CACHE) : limit;
    return (source == &tn_host_source || source->is_file) && earned < limit ? earned : limit;
}

/* Records that `size` bytes of an allocation did not come from the cache. */
static inline void tn_cache_note_miss(tn_cache_history *history, size_t size)
{
    size_t again = tn_min(size, history->evicted);
    history->evicted -= again;
    history->wanted_again += again;
}

/* Records that a cache is over its limit, and returns the bytes to keep. That is half the limit: if
 * the cache stayed full, every later free would cost a system call. */
static inline size_t tn_cache_plan_eviction(tn_cache_history *history, size_t cached, size_t limit)
{
    history->evicted += cached - limit / 2;
    return limit / 2;
}

/* Whether a cache is well over the `headroom` that the budgets have left, or on the host, large
 * enough to raise the process's peak. `live` and `peak` are the pool's. */
static inline bool tn_cache_is_excessive(const tn_source *source, size_t cached, size_t headroom,
                                         size_t live, size_t peak)
{
    size_t below_peak = peak - live + peak / 8 + TN_CACHE_OVER_PEAK;
    size_t allowed = source == &tn_host_source ? tn_min(below_peak, headroom) : headroom;
    return cached > allowed && cached - allowed > TN_HUGE_PAGE;
}

#endif
