#include "words.h"

#include <string.h>

/* FNV-1a from a random start, then mixed, since only its upper bits are good. */
static uint64_t hash(tn_bytes word, uint64_t seed)
{
    uint64_t value = seed;
    for (size_t i = 0; i < word.size; i++) {
        value = (value ^ (unsigned char)word.data[i]) * 0x100000001b3;
    }
    value = (value ^ value >> 32) * 0x9e3779b97f4a7c15;
    return value ^ value >> 32;
}

/* Returns an empty word if the entry points outside the words, as only a damaged one does. */
static tn_bytes word_of(const tn_index *index, size_t row)
{
    tn_entry entry = row < index->rows ? index->entries[row] : (tn_entry){0};
    bool inside =
        entry.start <= index->words.size && entry.length <= index->words.size - entry.start;
    return (tn_bytes){index->words.data + (inside ? entry.start : 0), inside ? entry.length : 0};
}

/* Returns the slot that has the word, or the free one where it belongs, or else NULL. */
static uint32_t *slot_for(const tn_index *index, tn_bytes word)
{
    size_t place = index->slot_count ? hash(word, index->seed) % index->slot_count : 0;
    for (size_t tries = 0; tries < index->slot_count; tries++) {
        uint32_t *slot = &index->slots[place];
        if (*slot == 0) {
            return slot;
        }
        tn_bytes there = word_of(index, *slot - 1);
        if (there.size == word.size && memcmp(there.data, word.data, word.size) == 0) {
            return slot;
        }
        place = place + 1 < index->slot_count ? place + 1 : 0;
    }
    return NULL;
}

size_t tn_find_word(const tn_index *index, tn_bytes word)
{
    const uint32_t *slot = slot_for(index, word);
    return slot && *slot <= index->rows ? *slot : 0;
}

size_t tn_index_words(tn_index *index, char *matrix, size_t row_size, tn_entry *dropped)
{
    size_t kept = 0;
    for (size_t row = 0; row < index->rows; row++) {
        uint32_t *slot = slot_for(index, word_of(index, row));
        if (!slot || *slot) {
            *dropped = kept == row ? index->entries[row] : *dropped;
            continue;
        }
        if (kept < row) {
            index->entries[kept] = index->entries[row];
            memcpy(matrix + kept * row_size, matrix + row * row_size, row_size);
        }
        *slot = (uint32_t)++kept;
    }
    return kept;
}
