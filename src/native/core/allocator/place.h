/* Creates places: the host, the files, pinned memory and each GPU. pool.h defines the struct.
 * Callers do not hold the allocator's lock. */
#ifndef TN_PLACE_H
#define TN_PLACE_H

#include "allocator/pool.h"

/* The second is the place of all file-backed memory. */
extern tn_place *tn_host_place, *tn_file_place;

/* The child of the host's root that holds malloc's large blocks, or NULL without the preload. */
extern tn_account *tn_malloc_account;

/* Creates those two places unless they exist, and so fixes whether guard mode is on. The preloaded
 * malloc or the import calls it first. Returns false without memory. */
TN_MUST_CHECK bool tn_open_host_places(void);

/* Returns a place that lasts as long as the process, or NULL without memory. The caller gets one
 * reference to its root account. If `source` is NULL, the place has no default pool, and shares the
 * host's index. */
TN_MUST_CHECK tn_place *tn_place_create(tn_source *source);

/* Returns the code to report when a source of this place has failed with `code`. */
TN_MUST_CHECK int tn_place_diagnose(const tn_place *place, int code);

#endif
