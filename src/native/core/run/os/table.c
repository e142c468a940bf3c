#include "run/table.h"

#include "os/pages.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

/* The path is the supervisor's descriptor under /proc. It is checked before it is opened, because
 * the supervisor's process id may by now be another program's. Returns a descriptor, or -1. */
static int open_table(const tn_member *member)
{
    struct stat status;
    bool same = stat(member->path, &status) == 0 && status.st_ino == member->inode &&
                status.st_size == sizeof(tn_table);
    return same ? open(member->path, O_RDWR | O_CLOEXEC) : -1;
}

/* Byte `index` of the file stands for that slot. Never waits. */
static bool set_lock(int file, size_t index, short type)
{
    struct flock lock = {.l_type = type, .l_whence = SEEK_SET, .l_start = (off_t)index, .l_len = 1};
    return fcntl(file, F_OFD_SETLK, &lock) == 0;
}

static void reset(tn_slot *slot, uint64_t pid)
{
    slot->held = slot->spilled = slot->unmovable = 0;
    slot->pid = pid;
}

/* The lock belongs to the open file, and the pin keeps that file open after its descriptor is
 * closed. */
static void take_slot(tn_member *member)
{
    tn_table *table = member->table;
    int file = open_table(member);
    if (file < 0) {
        return;
    }
    size_t index = 0;
    while (index < TN_TABLE_SLOTS && (table->slots[index].pid || !set_lock(file, index, F_WRLCK))) {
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
    int length = 0;
    *member = (tn_member){0};
    if (sscanf(*text, "%" SCNu64 ":%47s %n", &member->inode, member->path, &length) != 2) {
        *text = "";
        return false;
    }
    *text += length;
    int file = open_table(member);
    if (file < 0) {
        return false;
    }
    tn_table *table = mmap(NULL, sizeof *table, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    (void)close(file);
    if (table == MAP_FAILED) {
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
    int file = open_table(member);
    if (file < 0) {
        return;
    }
    for (size_t index = 0; index < member->table->slots_used; index++) {
        tn_slot *slot = &member->table->slots[index];
        bool in_the_way = member->slot ? slot->held : slot->pid;
        if (in_the_way && slot != member->slot && set_lock(file, index, F_WRLCK)) {
            reset(slot, 0);
            (void)set_lock(file, index, F_UNLCK);
        }
    }
    (void)close(file);
    if (!member->slot) {
        take_slot(member);
    }
}
