/* Numbers for the lines of source that allocate, so that an entry can name one without holding a
 * Python object. Site 0 is an unknown line. */
#ifndef TN_SITES_H
#define TN_SITES_H

#include <stdint.h>

#define TN_MAX_SITES 65536

/* Takes the allocator's lock. Returns 0 once there are too many, or without memory. */
uint16_t tn_site_add(const char *text);

/* Callers hold the lock, or have the site from under it. The text lasts as the process does. */
const char *tn_site_text(uint16_t site);
unsigned tn_site_count(void);

#endif
