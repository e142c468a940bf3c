/* Describes the Python that runs in this process: where its structures are, and their layout. The
 * description is plain data, so that another process can copy it and read this one's stacks. */
#ifndef TN_INTERPRETER_H
#define TN_INTERPRETER_H

#include "common/base.h"

/* No field that is read lies further than this into its structure. */
#define TN_MAX_STRUCTURE 320

/* Offsets of fields, in the order of the rows in interpreter.c. The comments give their names in
 * CPython's _Py_DebugOffsets. */
typedef struct {
    /* interpreters_head, next, threads_head */
    uint32_t first_interpreter, next_interpreter, first_thread;
    /* next, interp, native_thread_id, current_frame */
    uint32_t next_thread, thread_interpreter, thread_id, thread_frame;
    /* previous, executable, instr_ptr, owner */
    uint32_t frame_previous, frame_code, frame_instruction, frame_owner;
    /* filename, linetable, firstlineno, co_code_adaptive */
    uint32_t code_file, code_lines, code_first_line, code_bytecode;
    /* tlbc_index and co_tlbc, which are 0 with the GIL */
    uint32_t frame_copy_index, code_copies;
} tn_offsets;

typedef struct {
    uintptr_t self; /* tells a reader that the process has not become another program */
    uintptr_t runtime, code_type, bytes_type, str_type;
    tn_offsets at;
    int32_t cframe_frame; /* before 3.13, a thread points to its frame through a _PyCFrame */
    uint32_t object_size, ascii_size, compact_size, str_kind_shift;
    char scripts[512]; /* the folder of the interpreter and of installed commands, or "" */
} tn_python;

/* NULL if this process is not Python, or its layout is unknown. */
const tn_python *tn_own_python(void);

/* Whether reading by this description stays inside the reader's buffers. */
bool tn_offsets_fit(const tn_python *python);

/* For the record that the supervisor reads. The address is that of tn_own_python(). The version is
 * PY_VERSION_HEX, even for an unknown layout, and 0 in any other program. */
uintptr_t tn_python_address(void);
uint32_t tn_python_version(void);

/* These need tn_own_python(), and may be called at any time, without the GIL. */
uintptr_t tn_own_thread_state(void);
bool tn_holds_gil(uintptr_t own_thread_state);
bool tn_python_is_running(void);

#endif
