#include "allocator/place.h"

#include "allocator/guard.h"
#include "os/host_source.h"
#include "os/lock.h"
#include "os/pages.h"

#include <stdlib.h>

tn_place *tn_host_place, *tn_file_place;
tn_account *tn_malloc_account;

tn_place *tn_place_create(tn_source *source)
{
    struct {
        tn_place place;
        tn_index index;
    } *new = calloc(1, sizeof *new);
    if (!new || (source && !tn_index_init(&new->index))) {
        free(new);
        return NULL;
    }
    tn_place *place = &new->place;
    place->guarded = tn_guarded && (!source || source->on_host);
    place->index = source ? &new->index : tn_host_place->index;
    place->gap = place->guarded ? TN_GUARD_GAP : tn_guarded ? source->alignment : 0;

    tn_lock();
    place->pool = source ? tn_pool_create(place, source) : NULL;
    tn_account *root = source && !place->pool ? NULL : tn_ledger_open(place, NULL, SIZE_MAX);
    if (root) {
        place->root = root;
        root->references++; /* one for the place, one for the caller */
        root->site_threshold = place->gap ? 0 : root->site_threshold;
    }
    if (place->pool) {
        place->pool->has_slabs = source == &tn_host_source && !place->gap;
    }
    tn_unlock();
    return root ? place : NULL;
}

bool tn_open_host_places(void)
{
    if (!tn_host_place) {
        tn_guard_configure();
        tn_host_place = tn_place_create(&tn_host_source);
    }
    if (tn_host_place && !tn_file_place) {
        tn_file_place = tn_place_create(NULL);
    }
    return tn_file_place != NULL;
}

int tn_place_diagnose(const tn_place *place, int code)
{
    bool is_mapped = !place->pool || place->pool->source == &tn_host_source;
    return is_mapped ? tn_diagnose_mapping_error(code) : code;
}
