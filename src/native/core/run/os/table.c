#include "run/table.h"

#include "os/pages.h"

#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static void reset(tn_slot *slot, uint64_t pid)
{
    slot->held = slot->spilled = slot->unmovable = 0;
    slot->pid = pid;
}

static void take_slot(tn_member *member)
{
    tn_table *table = member->table;
    int file = tn_open_shared(member->link, sizeof(tn_table));
    if (file < 0) {
        return;
    }
    size_t index = 0;
    while (index < TN_TABLE_SLOTS &&
           (table->slots[index].pid || !tn_lock_byte(file, index, true))) {
        index++;
    }
    void *pin = index < TN_TABLE_SLOTS ? mmap(NULL, 1, PROT_NONE, MAP_SHARED, file, 0) : MAP_FAILED;
    (void)close(file);
    if (pin != MAP_FAILED) {
        member->pin = pin;
        member->slot = &table->slots[index];
        reset(member->slot, (uint64_t)getpid());
        uint64_t used = table->slots_used;
        while (used <= index &&
               !atomic_compare_exchange_weak(&table->slots_used, &used, index + 1)) {
        }
    }
}

bool tn_table_join(tn_member *member, const char **text)
{
    int length = (int)strcspn(*text, " ");
    *member = (tn_member){0};
    (void)snprintf(member->link, sizeof member->link, "%.*s", length, *text);
    *text += length + ((*text)[length] == ' ');
    tn_table *table = tn_map_shared(member->link, 0, sizeof *table, false);
    if (!table) {
        return false;
    }
    if (table->version != TN_TABLE_VERSION) {
        tn_unmap((uintptr_t)table, sizeof *table);
        return false;
    }
    member->table = table;
    take_slot(member);
    return true;
}

void tn_table_in_child(tn_member *member)
{
    if (member->slot) {
        tn_unmap((uintptr_t)member->pin, tn_page_size());
        member->slot = NULL;
    }
    take_slot(member);
}

void tn_table_sweep(tn_member *member)
{
    int file = tn_open_shared(member->link, sizeof(tn_table));
    if (file < 0) {
        return;
    }
    for (size_t index = 0; index < member->table->slots_used; index++) {
        tn_slot *slot = &member->table->slots[index];
        bool in_the_way = member->slot ? slot->held : slot->pid;
        if (in_the_way && slot != member->slot && tn_lock_byte(file, index, true)) {
            reset(slot, 0);
            (void)tn_lock_byte(file, index, false);
        }
    }
    (void)close(file);
    if (!member->slot) {
        take_slot(member);
    }
}
