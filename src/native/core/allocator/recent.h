/* The fast path, for a loop that frees an array and requests the same size again. The free is
 * deferred, and the next equal request reuses the allocation, ledger entry included. Neither step
 * takes the allocator's lock, or writes to memory that another thread uses.
 *
 * A deferred free stays charged, so the ledger can only overstate what is live. The allocator
 * carries out the deferred frees before it raises a peak, refuses a request, grows a pool or gives
 * out a figure. So budgets, peaks and statistics are exact.
 *
 * Deferred frees wait in bins. All threads share the first bin until two of them meet there, which
 * the GIL makes rare. They then spread out over the others. No thread owns a bin, so there is
 * nothing to do when a thread starts or ends. */
#ifndef TN_RECENT_H
#define TN_RECENT_H

#include "allocator/pool.h"

/* These need no lock, and never wait. */

/* Whether threads have spread out since the last tn_recent_gather. */
bool tn_recent_is_spread(void);

/* Unless the result is TN_DEFERRED, the caller must free the address. After TN_MUST_FLUSH it must
 * carry out the deferred frees first: the bin is full, or the address is being freed twice. */
typedef enum { TN_DEFERRED, TN_NOT_DEFERRED, TN_MUST_FLUSH } tn_deferral;
TN_MUST_CHECK tn_deferral tn_recent_defer_free(const tn_place *place, uintptr_t address);

/* Reuses a deferred free that has this account and size. Returns 0 if there is none. */
TN_MUST_CHECK uintptr_t tn_allocate_recent(tn_account *account, size_t size, uint16_t site);

/* The caller of the rest holds the allocator's lock. */

/* Allows the free of a live allocation to be deferred, or forbids it again. */
void tn_recent_add(const tn_allocation *allocation, const tn_account *requester);
void tn_recent_forget(uintptr_t address);
void tn_recent_forget_all(void);

/* Removes one deferred free, for the caller to carry out. If there is none, it returns 0, and the
 * ledger was exact at some moment of this call. A later free counts as coming after the caller's
 * work, so the caller can rely on the ledger until it unlocks. */
TN_MUST_CHECK uintptr_t tn_recent_pop(const tn_place **place);

/* The same, but once it has returned 0, no entry changes either until the caller unlocks. It also
 * brings all threads back to the first bin. */
TN_MUST_CHECK uintptr_t tn_recent_gather(const tn_place **place);

/* A fork holds every open bin, so that the child finds none half-changed. */
void tn_recent_before_fork(void);
void tn_recent_after_fork(bool in_child);

#endif
