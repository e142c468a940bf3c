#include "os/redirect.h"

#include "os/next.h"
#include "os/platform.h"

#include <link.h>
#include <malloc.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

typedef struct {
    uintptr_t base;
    ElfW(Sym) * symbols;
    const char *names;
    const uint32_t *hashes; /* DT_GNU_HASH */
} symbol_table;

static const ElfW(Phdr) * segment_with(const struct dl_phdr_info *library, uintptr_t address)
{
    for (int each = 0; each < library->dlpi_phnum; each++) {
        const ElfW(Phdr) *segment = &library->dlpi_phdr[each];
        if (segment->p_type == PT_LOAD &&
            address - (library->dlpi_addr + segment->p_vaddr) < segment->p_memsz) {
            return segment;
        }
    }
    return NULL;
}

/* Returns NULL if there is no such entry, or the loader has not relocated it. */
static void *dynamic_entry(const struct dl_phdr_info *library, ElfW(Sxword) tag)
{
    for (int each = 0; each < library->dlpi_phnum; each++) {
        const ElfW(Phdr) *segment = &library->dlpi_phdr[each];
        const ElfW(Dyn) *entry = (void *)(library->dlpi_addr + segment->p_vaddr);
        for (; segment->p_type == PT_DYNAMIC && entry->d_tag != DT_NULL; entry++) {
            if (entry->d_tag == tag && segment_with(library, entry->d_un.d_ptr)) {
                return (void *)entry->d_un.d_ptr;
            }
        }
    }
    return NULL;
}

static ElfW(Sym) * find_symbol(const symbol_table *table, const char *name)
{
    uint32_t hash = 5381;
    for (const char *letter = name; *letter; letter++) {
        hash = hash * 33 + (unsigned char)*letter;
    }
    uint32_t bucket_count = table->hashes[0], first_hashed = table->hashes[1];
    const uint32_t *buckets = (void *)((const ElfW(Addr) *)&table->hashes[4] + table->hashes[2]);
    const uint32_t *chains = buckets + bucket_count;
    for (uint32_t index = buckets[hash % bucket_count]; index;) {
        if (strcmp(table->names + table->symbols[index].st_name, name) == 0) {
            return &table->symbols[index];
        }
        index = chains[index - first_hashed] & 1 ? 0 : index + 1;
    }
    return NULL;
}

static void redirect(const symbol_table *table, const char *name, uintptr_t function)
{
    ElfW(Sym) *symbol = find_symbol(table, name);
    if (symbol) {
        symbol->st_value = function - table->base;
    }
}

#define REDIRECT(name) redirect(&table, #name, (uintptr_t)name)

static int visit(struct dl_phdr_info *library, size_t size, void *unused)
{
    (void)size, (void)unused;
    if (!segment_with(library, (uintptr_t)tn_next.malloc)) {
        return 0;
    }
    symbol_table table = {library->dlpi_addr, dynamic_entry(library, DT_SYMTAB),
                          dynamic_entry(library, DT_STRTAB), dynamic_entry(library, DT_GNU_HASH)};
    if (!table.symbols || !table.names || !table.hashes ||
        !find_symbol(&table, "gnu_get_libc_version")) {
        return 1;
    }
    const ElfW(Phdr) *segment = segment_with(library, (uintptr_t)table.symbols);
    uintptr_t start = table.base + segment->p_vaddr, first_page = start & ~(tn_page_size() - 1);
    size_t length = start + segment->p_memsz - first_page;
    int access = PROT_READ | (segment->p_flags & PF_W ? PROT_WRITE : 0) |
                 (segment->p_flags & PF_X ? PROT_EXEC : 0);
    if (mprotect((void *)first_page, length, access | PROT_WRITE) == 0) {
        REDIRECT(malloc);
        REDIRECT(calloc);
        REDIRECT(realloc);
        REDIRECT(free);
        REDIRECT(memalign);
        REDIRECT(aligned_alloc);
        REDIRECT(posix_memalign);
        REDIRECT(malloc_usable_size);
        REDIRECT(malloc_trim);
        (void)mprotect((void *)first_page, length, access);
    }
    return 1;
}

void tn_redirect_glibc(void)
{
    (void)dl_iterate_phdr(visit, NULL);
}
