/* Word-vector files, and the index of their words. Neither trusts its input. */
#ifndef TN_WORDS_H
#define TN_WORDS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define TN_LONGEST_WORD 65536

typedef struct {
    char *data;
    size_t size;
} tn_bytes;

/* One row, as the cache stores it. */
typedef struct {
    uint64_t start; /* of its word, among the words */
    uint32_t length;
    float norm;
} tn_entry;

typedef enum { TN_OK, TN_TOO_FEW, TN_NOT_A_NUMBER, TN_LONG_WORD, TN_TRUNCATED } tn_problem;

typedef struct {
    tn_bytes input;
    bool is_last; /* no input follows */
    size_t dimensions;

    size_t max_rows;
    float *values;
    tn_entry *entries;
    tn_bytes words; /* each is followed by a newline, so that all can be decoded at once */

    size_t consumed, lines, rows, word_bytes; /* so far */
    size_t field; /* for a problem: how many numbers there were, or the bad one from the right */
} tn_parse;

bool tn_start_parser(void);

/* Each parses whole rows until the input ends, the output is full, or a row has a problem. */
tn_problem tn_parse_binary(tn_parse *parse);
tn_problem tn_parse_text(tn_parse *parse);

/* Open addressing. A slot is a row plus one, or 0. */
typedef struct {
    uint32_t *slots;
    size_t slot_count;
    tn_entry *entries;
    size_t rows;
    tn_bytes words;
    uint64_t seed;
} tn_index;

/* Returns the word's row plus one, or 0. */
size_t tn_find_word(const tn_index *index, tn_bytes word);

/* Fills the slots, which are zero. A row whose word came before is dropped, and later rows of the
 * entries and of `matrix` move up. Returns the rows that are left, and the first entry dropped. */
size_t tn_index_words(tn_index *index, char *matrix, size_t row_size, tn_entry *dropped);

#endif
