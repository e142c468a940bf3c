/* The table of handles. One is a serial number above the index of its slot, so a stale or made-up
 * one is told from a live one without being dereferenced. */
#include "simulator.h"

#include <string.h>

#define INDEX_BITS 24

typedef struct {
    uintptr_t handle; /* 0 while the slot is free */
    sim_kind kind;
    CUcontext owner;
    void *object;
    size_t next_free;
} slot;

static slot *slots;
static size_t capacity, first_free;           /* equal when none is free */
static uintptr_t serial = (uintptr_t)1 << 16; /* so that no handle survives being cut to an int */
static long counts[SIM_NCCL + 1];

static void grow(void)
{
    size_t larger = capacity ? 2 * capacity : 256;
    if (larger > (size_t)1 << INDEX_BITS) {
        sim_complain("more than %zu handles are live", capacity);
        abort();
    }
    slot *moved = sim_calloc(larger * sizeof *moved);
    for (size_t i = 0; i < larger; i++) {
        moved[i] = i < capacity ? slots[i] : (slot){.next_free = i + 1};
    }
    free(slots);
    slots = moved;
    capacity = larger;
}

void *sim_create(sim_kind kind, CUcontext owner, const void *object, size_t size)
{
    if (first_free == capacity) {
        grow();
    }
    size_t index = first_free;
    first_free = slots[index].next_free;
    void *copy = memcpy(sim_calloc(size), object, size);
    slots[index] = (slot){++serial << INDEX_BITS | index, kind, owner, copy, 0};
    counts[kind]++;
    return (void *)slots[index].handle;
}

static slot *slot_of(sim_kind kind, const void *handle)
{
    size_t index = (uintptr_t)handle & (((size_t)1 << INDEX_BITS) - 1);
    bool live = handle && index < capacity && slots[index].handle == (uintptr_t)handle;
    return live && slots[index].kind == kind ? &slots[index] : NULL;
}

void *sim_find(sim_kind kind, const void *handle)
{
    slot *found = slot_of(kind, handle);
    return found ? found->object : NULL;
}

CUcontext sim_owner(sim_kind kind, const void *handle)
{
    slot *found = slot_of(kind, handle);
    return found ? found->owner : NULL;
}

bool sim_destroy(sim_kind kind, const void *handle)
{
    slot *found = slot_of(kind, handle);
    if (found) {
        free(found->object);
        *found = (slot){.next_free = first_free};
        first_free = (size_t)(found - slots);
        counts[kind]--;
    }
    return found;
}

void sim_destroy_owned(CUcontext owner)
{
    for (size_t i = 0; i < capacity; i++) {
        if (slots[i].owner == owner) {
            sim_destroy(slots[i].kind, (void *)slots[i].handle);
        }
    }
}

long sim_count_handles(sim_kind kind)
{
    return counts[kind];
}
