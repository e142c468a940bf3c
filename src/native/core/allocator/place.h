/* Creates places: the host, the files, pinned memory and each GPU. pool.h defines the struct.
 * Callers do not hold the allocator's lock. */
#ifndef TN_PLACE_H
#define TN_PLACE_H

#include "allocator/pool.h"

/* Set once, at import. The second is the place of all file-backed memory. */
extern tn_place *tn_host_place, *tn_file_place;

/* Returns a place that lasts as long as the process, or NULL without memory. The caller gets one
 * reference to its root account. If `source` is NULL, the place has no default pool, and shares the
 * host's index. */
TN_MUST_CHECK tn_place *tn_place_create(tn_source *source);

/* Returns the code to report when a source of this place has failed with `code`. */
TN_MUST_CHECK int tn_place_diagnose(const tn_place *place, int code);

#endif
