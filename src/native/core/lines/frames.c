#include "lines/frames.h"

#include "lines/os/peek.h"

#include <stdatomic.h>
#include <string.h>

#define CHUNK 2048
#define MAX_LINE_TABLE ((size_t)16 << 20)

enum { OWNED_BY_GENERATOR = 1, OWNED_BY_INTERPRETER = 3 };

/* Returns the bytes, either in place or in `buffer`, or NULL. */
static const uint8_t *view(const tn_reader *reader, uintptr_t address, size_t size, void *buffer)
{
    if (!reader->process) {
        return (const uint8_t *)address;
    }
    return tn_peek(reader->process, address, buffer, size) == TN_PEEK_DONE ? buffer : NULL;
}

typedef uint8_t structure[TN_MAX_STRUCTURE];

static const uint8_t *view_structure(const tn_reader *reader, uintptr_t address, size_t size,
                                     structure buffer)
{
    return address && size <= sizeof(structure) ? view(reader, address, size, buffer) : NULL;
}

static uintptr_t word_in(const uint8_t *bytes, size_t offset)
{
    uintptr_t word;
    memcpy(&word, bytes + offset, sizeof word);
    return word;
}

static int32_t int_in(const uint8_t *bytes, size_t offset)
{
    int32_t number;
    memcpy(&number, bytes + offset, sizeof number);
    return number;
}

static uintptr_t read_word(const tn_reader *reader, uintptr_t base, size_t offset)
{
    uintptr_t buffer;
    const uint8_t *bytes = base ? view(reader, base + offset, sizeof buffer, &buffer) : NULL;
    return bytes ? word_in(bytes, 0) : 0;
}

static const uint8_t *view_object(const tn_reader *reader, uintptr_t address, uintptr_t type,
                                  size_t size, structure buffer)
{
    const uint8_t *object = view_structure(reader, address, size, buffer);
    return object && word_in(object, reader->python->object_size - 8) == type ? object : NULL;
}

/* The length of a code object, a bytes or a str comes right after the object's header. */
static size_t length_of(const tn_reader *reader, const uint8_t *object)
{
    return word_in(object, reader->python->object_size);
}

bool tn_next_thread(const tn_reader *reader, tn_thread *thread)
{
    const tn_offsets *at = &reader->python->at;
    for (int tries = 0; !thread->next && tries < 8; tries++) { /* an interpreter may have none */
        thread->interpreter =
            thread->interpreter ? read_word(reader, thread->interpreter, at->next_interpreter)
                                : read_word(reader, reader->python->runtime, at->first_interpreter);
        if (!thread->interpreter) {
            return false;
        }
        thread->next = read_word(reader, thread->interpreter, at->first_thread);
    }
    structure buffer;
    const uint8_t *state = view_structure(reader, thread->next, at->thread_id + 8, buffer);
    if (!state || word_in(state, at->thread_interpreter) != thread->interpreter) {
        return false;
    }
    thread->state = thread->next;
    thread->next = word_in(state, at->next_thread);
    thread->id = (int)word_in(state, at->thread_id);
    return true;
}

uintptr_t tn_innermost_frame(const tn_reader *reader, uintptr_t thread_state)
{
    const tn_python *python = reader->python;
    uintptr_t frame = read_word(reader, thread_state, python->at.thread_frame);
    return python->cframe_frame < 0 ? frame
                                    : read_word(reader, frame, (size_t)python->cframe_frame);
}

/* Without the GIL, each thread runs its own copy of the bytecode. Another thread can replace the
 * list of the copies at any time, so that list is never read directly. */
static uintptr_t bytecode_copy(const tn_reader *reader, const uint8_t *code, int32_t index)
{
    tn_reader checked = {reader->python, reader->process ? reader->process : tn_own_thread_id()};
    return read_word(&checked, word_in(code, reader->python->at.code_copies),
                     8 + 8 * (size_t)index);
}

bool tn_read_frame(const tn_reader *reader, uintptr_t *address, tn_position *position)
{
    const tn_offsets *at = &reader->python->at;
    structure frame_buffer, code_buffer;
    const uint8_t *frame = view_structure(reader, *address, at->frame_owner + 1, frame_buffer);
    if (!frame) {
        return false;
    }
    *position = (tn_position){0};
    *address = word_in(frame, at->frame_previous);
    if (frame[at->frame_owner] >= OWNED_BY_INTERPRETER) {
        return true;
    }
    uintptr_t code_address = word_in(frame, at->frame_code) & ~(uintptr_t)3; /* a tag's bits */
    const uint8_t *code = view_object(reader, code_address, reader->python->code_type,
                                      at->code_bytecode, code_buffer);
    bool has_yielded = reader->process && frame[at->frame_owner] == OWNED_BY_GENERATOR && !*address;
    if (!code || has_yielded) {
        return false;
    }
    int32_t copy = at->code_copies ? int_in(frame, at->frame_copy_index) : 0;
    uintptr_t start = copy ? bytecode_copy(reader, code, copy) : code_address + at->code_bytecode;
    /* Before 3.13, a frame that has not started points one instruction before the first. */
    size_t next = (word_in(frame, at->frame_instruction) + 2 - start) / 2;
    int first_line = int_in(code, at->code_first_line);
    if (first_line > 0) { /* the frame under an inlined __init__ has none */
        *position = (tn_position){word_in(code, at->code_file), word_in(code, at->code_lines),
                                  first_line, next ? (uint32_t)next - 1 : 0};
    }
    return next <= length_of(reader, code);
}

/* Encodes as os.fsencode does, and returns the count of bytes. */
static size_t encode(uint32_t character, char *text)
{
    if (character < 0x80 || (character >= 0xDC80 && character <= 0xDCFF)) {
        *text = (char)character;
        return 1;
    }
    size_t count = character < 0x800 ? 2 : character < 0x10000 ? 3 : 4;
    for (size_t index = count - 1; index > 0; index--, character >>= 6) {
        text[index] = (char)(0x80 | (character & 0x3F));
    }
    text[0] = (char)((0xF00 >> count) | character);
    return count;
}

bool tn_read_file_name(const tn_reader *reader, uintptr_t file, char name[TN_FILE_NAME_SIZE])
{
    const tn_python *python = reader->python;
    uint8_t buffer[4 * TN_FILE_NAME_SIZE];
    const uint8_t *str = view_object(reader, file, python->str_type, python->ascii_size, buffer);
    uint32_t state =
        str ? (uint32_t)int_in(str, python->object_size + 16) >> python->str_kind_shift : 0;
    size_t width = state & 7;
    bool is_compact = state & 8, is_ascii = state & 16;
    if (!is_compact || (width != 1 && width != 2 && width != 4)) {
        return false;
    }
    size_t length = length_of(reader, str), kept = tn_min(length, TN_FILE_NAME_SIZE - 1);
    uintptr_t start = file + (is_ascii ? python->ascii_size : python->compact_size);
    const uint8_t *data = view(reader, start + (length - kept) * width, kept * width, buffer);
    if (!data) {
        return false;
    }
    if (is_ascii) {
        memcpy(name, data, kept);
        name[kept] = '\0';
        return true;
    }
    char *end = name + TN_FILE_NAME_SIZE - 1, *first = end;
    while (kept-- > 0 && first - name >= 4) {
        uint32_t character = 0;
        memcpy(&character, data + kept * width, width); /* both processors are little-endian */
        char bytes[4];
        size_t count = encode(character, bytes);
        first = memcpy(first - count, bytes, count);
    }
    *end = '\0';
    memmove(name, first, (size_t)(end - first) + 1);
    return true;
}

/* A code object's table of lines: see InternalDocs/code_objects.md in CPython. */
typedef struct {
    const tn_reader *reader;
    uintptr_t next;
    size_t left;
    const uint8_t *chunk;
    size_t size;
    uint8_t buffer[CHUNK];
} line_table;

static bool next_chunk(line_table *table)
{
    table->size = tn_min(table->left, CHUNK);
    table->chunk =
        table->size ? view(table->reader, table->next, table->size, table->buffer) : NULL;
    table->next += table->size;
    table->left -= table->size;
    return table->chunk != NULL;
}

/* Returns how far the instruction's line is from the first line. One that has no line of its own
 * gets the line before it. */
static int32_t line_offset(line_table *table, uint32_t instruction)
{
    enum { ONE_LINE = 10, NO_COLUMNS = 13, LONG = 14 };
    uint32_t line = 0, covered = 0, number = 0;
    int shift = -1; /* not negative while a signed number of lines is being read */
    while (next_chunk(table)) {
        for (size_t index = 0; index < table->size; index++) {
            unsigned byte = table->chunk[index], form = byte >> 3 & 15;
            if (byte & 0x80) { /* only an entry's first byte has this bit */
                if (covered > instruction) {
                    return (int32_t)line;
                }
                covered += (byte & 7) + 1;
                line += form >= ONE_LINE && form < NO_COLUMNS ? form - ONE_LINE : 0;
                shift = form == NO_COLUMNS || form == LONG ? 0 : -1;
                number = 0;
            } else if (shift >= 0) {
                number |= (byte & 63) << shift;
                shift = byte & 64 && shift < 24 ? shift + 6 : -1;
                line += shift >= 0 ? 0 : number & 1 ? -(number >> 1) : number >> 1;
            }
        }
    }
    return (int32_t)line;
}

static uint64_t hash_of(line_table *table, uint32_t instruction)
{
    uint64_t lanes[4] = {instruction, table->left, 0, 0};
    while (next_chunk(table)) {
        size_t index = 0;
        for (; index + sizeof lanes <= table->size; index += sizeof lanes) {
            for (size_t lane = 0; lane < 4; lane++) {
                lanes[lane] = tn_mix(lanes[lane], word_in(table->chunk, index + 8 * lane));
            }
        }
        for (; index < table->size; index++) {
            lanes[index % 4] = tn_mix(lanes[index % 4], table->chunk[index]);
        }
    }
    return tn_mix(tn_mix(tn_mix(tn_mix(1, lanes[0]), lanes[1]), lanes[2]), lanes[3]);
}

/* Hashing a table is many times quicker than decoding it. Its address would not do as a key,
 * because the next code object often gets the addresses of one that was just freed. A slot holds 40
 * bits of the hash above 24 bits of the result, so that threads need no lock. */
static _Atomic uint64_t known_offsets[1024];

int tn_read_line_number(const tn_reader *reader, const tn_position *position)
{
    const tn_python *python = reader->python;
    line_table table;
    size_t header = python->object_size + 16;
    const uint8_t *bytes =
        view_object(reader, position->line_table, python->bytes_type, header, table.buffer);
    size_t size = bytes ? length_of(reader, bytes) : SIZE_MAX;
    if (size > MAX_LINE_TABLE) {
        return 0;
    }
    table.reader = reader;
    table.next = position->line_table + header;
    table.left = size;
    uint64_t hash = hash_of(&table, position->instruction), low = (1 << 24) - 1;
    _Atomic uint64_t *slot = &known_offsets[hash % (sizeof known_offsets / sizeof *known_offsets)];
    uint64_t known = atomic_load_explicit(slot, memory_order_relaxed);
    int64_t offset = (int64_t)(known & low);
    if ((known ^ hash) & ~low) {
        table.next = position->line_table + header;
        table.left = size;
        offset = line_offset(&table, position->instruction);
        if ((uint64_t)offset <= low) {
            atomic_store_explicit(slot, (hash & ~low) | (uint64_t)offset, memory_order_relaxed);
        }
    }
    /* A module's first instruction is on line 0, which no file has. */
    int64_t line = position->first_line + offset;
    return line < 1 ? 1 : line > INT32_MAX ? 0 : (int)line;
}
