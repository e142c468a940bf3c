/* A site is the number of a source line that allocates. With it, an entry can name its line without
 * holding a Python object. Site 0 is an unknown line. */
#ifndef TN_SITES_H
#define TN_SITES_H

#include <stdint.h>

#define TN_MAX_SITES 65536

/* Returns the same site for the same text, or 0 once there are too many or without memory. Takes
 * the allocator's lock. */
uint16_t tn_site_add(const char *text);

/* Callers hold the lock, or got the site while they held it. The text is never freed. */
const char *tn_site_text(uint16_t site);
unsigned tn_site_count(void);

#endif
