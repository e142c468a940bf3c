#include "lines/interpreter.h"

#include "lines/os/peek.h"

#include <string.h>

#define FIELDS (sizeof(tn_offsets) / sizeof(uint32_t))
#define OLDEST 11
#define OLDEST_WITH_DEBUG_OFFSETS 13

/* A row for each minor version. From 3.13 on, Python publishes the offsets in _Py_DebugOffsets, and
 * the row gives their indexes there. The first two rows hold the offsets themselves. */
static const uint8_t layouts[][FIELDS] = {
    /* interpreters, threads, frames, code objects, thread-local bytecode */
    {40, 0, 16, 8, 16, 160, 56, 48, 32, 56, 69, 112, 136, 72, 184, 0, 0}, /* 3.11 */
    {40, 0, 72, 8, 16, 144, 56, 8, 0, 56, 70, 112, 136, 68, 192, 0, 0},   /* 3.12 */
    {5, 8, 9, 21, 22, 25, 23, 29, 30, 31, 33, 35, 38, 39, 43, 0, 0},      /* 3.13 */
    {5, 8, 9, 24, 25, 28, 26, 32, 33, 34, 36, 40, 43, 44, 48, 38, 49},    /* 3.14 */
    {5, 8, 9, 24, 25, 31, 26, 40, 41, 42, 44, 48, 51, 52, 56, 46, 57},    /* 3.15 */
};

static tn_python python;
static uint32_t version;
static void *(*own_thread_state)(void), *(*attached_thread_state)(void);
static int (*is_initialized)(void);

static bool find_offsets(unsigned minor, bool *free_threaded)
{
    const uint64_t *published = (const uint64_t *)python.runtime;
    bool is_published = minor >= OLDEST_WITH_DEBUG_OFFSETS;
    if (is_published && (memcmp(published, "xdebugpy", 8) != 0 || published[1] != version)) {
        return false;
    }
    *free_threaded = is_published && published[2];
    uint32_t offsets[FIELDS];
    for (size_t field = 0; field < FIELDS; field++) {
        unsigned entry = layouts[minor - OLDEST][field];
        offsets[field] = is_published && entry ? (uint32_t)published[entry] : entry;
    }
    memcpy(&python.at, offsets, sizeof offsets);
    return *free_threaded == (python.at.code_copies != 0);
}

bool tn_offsets_fit(const tn_python *described)
{
    const tn_offsets *at = &described->at;
    /* Of each structure, the reader copies everything up to the last field that it needs. */
    const uint32_t ends[][2] = {
        {at->next_thread, at->thread_id},
        {at->thread_interpreter, at->thread_id},
        {at->frame_previous, at->frame_owner},
        {at->frame_code, at->frame_owner},
        {at->frame_instruction, at->frame_owner},
        {at->frame_copy_index, at->frame_owner},
        {at->code_file, at->code_bytecode},
        {at->code_lines, at->code_bytecode},
        {at->code_first_line, at->code_bytecode},
        {at->code_copies, at->code_bytecode},
        {described->object_size, described->ascii_size},
    };
    for (size_t index = 0; index < sizeof ends / sizeof *ends; index++) {
        if (ends[index][0] >= ends[index][1] || ends[index][1] > TN_MAX_STRUCTURE - 16) {
            return false;
        }
    }
    return described->object_size >= 16 && described->str_kind_shift <= 8;
}

static bool has_basic_size(uintptr_t type, size_t size)
{
    return *(const size_t *)(type + python.object_size + 16) == size;
}

/* Python's types state the sizes of their objects, so a build with other layouts is found out. */
static bool matches_its_types(void)
{
    return has_basic_size(python.code_type, python.at.code_bytecode) &&
           has_basic_size(python.bytes_type, python.object_size + 17) &&
           has_basic_size(python.str_type, python.compact_size + 8);
}

static bool find_symbols(unsigned minor)
{
    const char *attached =
        minor < 13 ? "_PyThreadState_UncheckedGet" : "PyThreadState_GetUnchecked";
    return (python.runtime = tn_global_symbol("_PyRuntime")) &&
           (python.code_type = tn_global_symbol("PyCode_Type")) &&
           (python.bytes_type = tn_global_symbol("PyBytes_Type")) &&
           (python.str_type = tn_global_symbol("PyUnicode_Type")) &&
           (own_thread_state =
                (void *(*)(void))tn_global_symbol("PyGILState_GetThisThreadState")) &&
           (attached_thread_state = (void *(*)(void))tn_global_symbol(attached)) &&
           (is_initialized = (int (*)(void))tn_global_symbol("Py_IsInitialized"));
}

/* This runs at load time because looking up a symbol is not safe inside malloc. */
__attribute__((constructor)) static void describe_python(void)
{
    const unsigned long *stated = (const unsigned long *)tn_global_symbol("Py_Version");
    version = stated ? (uint32_t)*stated : 0;
    unsigned minor = (version >> 16) - 0x300;
    bool is_frozen = (version & 0xF0) >= 0xC0; /* layouts change until the release candidates */
    bool free_threaded;
    if (minor - OLDEST >= sizeof layouts / sizeof *layouts || !is_frozen || !find_symbols(minor) ||
        !find_offsets(minor, &free_threaded)) {
        return;
    }
    python.cframe_frame = minor == 11 ? 8 : minor == 12 ? 0 : -1;
    python.object_size = free_threaded ? 32 : 16;
    python.ascii_size = python.object_size + (minor == 11 ? 32 : 24);
    python.compact_size = python.ascii_size + (minor == 11 ? 24 : 16);
    python.str_kind_shift = free_threaded ? 8 : 2;

    const char *program = tn_program_name(), *slash = strrchr(program, '/');
    if (program[0] == '/' && (size_t)(slash - program) + 1 < sizeof python.scripts) {
        memcpy(python.scripts, program, (size_t)(slash - program) + 1);
    }
    python.self = tn_offsets_fit(&python) && matches_its_types() ? (uintptr_t)&python : 0;
}

const tn_python *tn_own_python(void)
{
    return (const tn_python *)python.self;
}

uintptr_t tn_python_address(void)
{
    return python.self;
}

uint32_t tn_python_version(void)
{
    return version;
}

uintptr_t tn_own_thread_state(void)
{
    return (uintptr_t)own_thread_state();
}

bool tn_holds_gil(uintptr_t own)
{
    return (uintptr_t)attached_thread_state() == own;
}

bool tn_python_is_running(void)
{
    return is_initialized();
}
