#include "allocator/sites.h"

#include "os/lock.h"

#include <string.h>

static const char *texts[TN_MAX_SITES];
static unsigned count = 1;
static uint16_t by_hash[2 * TN_MAX_SITES];

static size_t hash_of(const char *text)
{
    uint32_t hash = 2166136261u; /* FNV-1a */
    for (; *text; text++) {
        hash = (hash ^ (unsigned char)*text) * 16777619u;
    }
    return hash;
}

uint16_t tn_site_add(const char *text)
{
    size_t at = hash_of(text);
    uint16_t *slot;
    tn_lock();
    do {
        slot = &by_hash[at++ % (2 * TN_MAX_SITES)];
    } while (*slot && strcmp(texts[*slot], text) != 0);
    if (!*slot && count < TN_MAX_SITES && (texts[count] = strdup(text))) {
        *slot = (uint16_t)count++;
    }
    uint16_t site = *slot;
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
