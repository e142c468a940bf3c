/* Reads Python's threads, frames and code objects from memory, with no help from Python.
 *
 * They may change or be freed meanwhile. So every address is read through the kernel, every object
 * is checked for its type, and every loop has a bound. What is read may be stale, but reading it
 * cannot crash or hang. */
#ifndef TN_FRAMES_H
#define TN_FRAMES_H

#include "lines/interpreter.h"

/* A longer file name loses its beginning. */
#define TN_FILE_NAME_SIZE 1024

typedef struct {
    const tn_python *python;
    int process; /* 0 reads this process directly: only for a stack that cannot change */
} tn_reader;

typedef struct {
    uintptr_t interpreter, next; /* where the walk goes on */
    uintptr_t state;
    int id;
} tn_thread;

/* Advances `thread`, which starts zeroed, through the threads from the newest to the oldest. */
bool tn_next_thread(const tn_reader *reader, tn_thread *thread);

/* Returns 0 if the thread runs no Python code. */
uintptr_t tn_innermost_frame(const tn_reader *reader, uintptr_t thread_state);

typedef struct {
    uintptr_t file, line_table; /* 0 in a frame that the interpreter made for itself */
    int first_line;
    uint32_t instruction;
} tn_position;

/* Advances `frame` to its caller, or to 0 at the end. Fails if it met a stack that was changing. */
bool tn_read_frame(const tn_reader *reader, uintptr_t *frame, tn_position *position);

/* Writes the name as the file system has it. */
bool tn_read_file_name(const tn_reader *reader, uintptr_t file, char name[TN_FILE_NAME_SIZE]);

/* Returns 0 on failure. */
int tn_read_line_number(const tn_reader *reader, const tn_position *position);

/* Adds a word to a hash. */
static inline uint64_t tn_mix(uint64_t hash, uint64_t word)
{
    hash = (hash ^ word) * UINT64_C(0x9E3779B97F4A7C15);
    return hash ^ hash >> 32;
}

#endif
