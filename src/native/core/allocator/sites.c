#include "allocator/sites.h"

#include "os/lock.h"

#include <string.h>

static const char *texts[TN_MAX_SITES];
static unsigned count = 1;

uint16_t tn_site_add(const char *text)
{
    tn_lock();
    uint16_t site = count < TN_MAX_SITES && (texts[count] = strdup(text)) ? (uint16_t)count++ : 0;
    tn_unlock();
    return site;
}

const char *tn_site_text(uint16_t site)
{
    return site ? texts[site] : "an unknown line";
}

unsigned tn_site_count(void)
{
    return count;
}
