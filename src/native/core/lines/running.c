#include "lines/running.h"

#include "allocator/sites.h"
#include "lines/files.h"
#include "lines/frames.h"
#include "lines/os/peek.h"
#include "os/process.h"

#include <errno.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>

#define MAX_FRAMES 1100 /* a little more than Python's default limit on recursion */
#define MAX_THREADS 1024
#define ATTEMPTS 3

/* What one thread's stack says, from its innermost frame up to the user's code. A position that was
 * not found has no file. */
typedef struct {
    tn_position top, user;
    uintptr_t user_frame;
    tn_position via;     /* the innermost line of a library other than NumPy */
    tn_position telling; /* the innermost line of the most telling kind of library */
    tn_file_kind innermost;
    bool importing;
} summary;

static bool is_empty(const summary *stack)
{
    return !stack->user.file && !stack->telling.file && !stack->importing;
}

static bool try_to_summarize(const tn_reader *reader, uintptr_t thread_state, summary *stack)
{
    *stack = (summary){0};
    tn_file_kind kind = TN_FILE_HIDDEN, best = TN_FILE_IMPORTER;
    uintptr_t frame = tn_innermost_frame(reader, thread_state), file = 0;
    bool in_launcher = false; /* then the "<string>" of its `python -c` is hidden too */
    for (int depth = 0; frame && depth < MAX_FRAMES && !stack->user.file; depth++) {
        tn_position position;
        char name[TN_FILE_NAME_SIZE];
        uintptr_t address = frame;
        if (!tn_read_frame(reader, &frame, &position)) {
            return false;
        }
        stack->top = depth ? stack->top : position;
        if (!position.file || position.file == file) {
            continue;
        }
        file = position.file;
        kind = tn_read_file_name(reader, file, name) ? tn_kind_of_file(reader->python, name)
                                                     : TN_FILE_HIDDEN;
        stack->innermost = stack->innermost ? stack->innermost : kind;
        stack->importing |= kind == TN_FILE_IMPORTER;
        in_launcher |= kind == TN_FILE_HIDDEN;
        if (kind == TN_FILE_USER) {
            stack->user = position;
            stack->user_frame = address;
        } else if (kind > (in_launcher ? TN_FILE_GENERATED : TN_FILE_IMPORTER)) {
            stack->via = stack->via.file || kind == TN_FILE_ARRAYS ? stack->via : position;
            stack->telling = kind > best ? position : stack->telling;
            best = kind > best ? kind : best;
        }
    }
    return true;
}

/* A stack that keeps changing while it is read counts as empty. */
static summary summarize(const tn_reader *reader, uintptr_t thread_state)
{
    summary stack;
    for (int attempt = 0; attempt < ATTEMPTS; attempt++) {
        if (try_to_summarize(reader, thread_state, &stack)) {
            return stack;
        }
    }
    return (summary){0};
}

/* How likely the thread is to be the one that native threads work for. Idle threads wait in the
 * standard library, and a package is more likely to start native work than to sleep. */
static unsigned likelihood(const summary *stack)
{
    bool is_busy = stack->importing || stack->innermost > TN_FILE_STANDARD;
    if (!stack->user.file) {
        return is_busy ? 3 : !is_empty(stack);
    }
    return !is_busy ? 2 : stack->innermost == TN_FILE_USER ? 4 : 5;
}

typedef struct {
    uintptr_t thread_state;
    unsigned likelihood;
    summary stack;
} choice;

/* Of threads that are equally likely, this takes the oldest. */
static choice choose_thread(const tn_reader *reader, bool needs_user)
{
    choice best = {0};
    tn_thread thread = {0};
    for (int count = 0; count < MAX_THREADS && tn_next_thread(reader, &thread); count++) {
        choice next = {thread.state, 0, summarize(reader, thread.state)};
        next.likelihood = needs_user && !next.stack.user.file ? 0 : likelihood(&next.stack);
        best = next.likelihood && next.likelihood >= best.likelihood ? next : best;
    }
    return best;
}

/* Writes "file:line", and returns its length, or 0 on failure. */
static int write_position(const tn_reader *reader, const tn_position *position, char *text)
{
    int line = position->file ? tn_read_line_number(reader, position) : 0;
    if (!line || !tn_read_file_name(reader, position->file, text)) {
        return 0;
    }
    if (text[0] != '/' && text[0] != '<') {
        int process = reader->process ? reader->process : tn_process_id();
        tn_resolve_path(process, text, TN_FILE_NAME_SIZE);
    }
    size_t length = strlen(text);
    return (int)length + snprintf(text + length, 16, ":%d", line);
}

/* If the stack has no code of the user's, `text` holds the line of the thread that it works for, or
 * is empty. Returns the new length. */
static int write_line(const tn_reader *reader, const summary *stack, char text[TN_LINE_SIZE])
{
    static const char separator[] = " via ", import[] = "<import>";
    int length = stack->user.file ? write_position(reader, &stack->user, text) : (int)strlen(text);
    char *rest = length ? strcpy(text + length, separator) + strlen(separator) : text;
    int added = stack->importing
                    ? (int)strlen(strcpy(rest, import))
                    : write_position(reader, length ? &stack->via : &stack->telling, rest);
    length = added ? (int)(rest - text) + added : length;
    text[length] = '\0';
    return length;
}

/* Reading other threads for every block would be slow. So a choice of thread stands for a short
 * while, unless that thread moves on to something less likely, and so does its site, unless its
 * innermost frame or its user's line changes. A race here causes only some more reading. */
#define CHOICE_NS 10000000
#define SITE_BITS 16

typedef struct {
    _Atomic int64_t made_at;
    _Atomic unsigned likelihood;
    _Atomic uintptr_t thread_state, user_frame;
    _Atomic uint64_t marked_site; /* a hash of the thread's positions, above the site */
} recent_choice;

/* The user's line counts by its text, since new code often has the address of freed code. */
static uint64_t mark_of(const tn_reader *reader, tn_position top, tn_position user, char *scratch)
{
    uint64_t mark = tn_mix(tn_mix(0, top.line_table), top.instruction);
    for (int index = write_position(reader, &user, scratch); index-- > 0;) {
        mark = tn_mix(mark, (unsigned char)scratch[index]);
    }
    return mark << SITE_BITS;
}

static tn_position position_in(const tn_reader *reader, uintptr_t frame)
{
    tn_position position;
    return tn_read_frame(reader, &frame, &position) ? position : (tn_position){0};
}

static summary read_chosen_thread(const tn_reader *reader, bool needs_user, recent_choice *recent,
                                  bool stands)
{
    summary stack = summarize(reader, stands ? recent->thread_state : 0);
    if (!stands || likelihood(&stack) < recent->likelihood) {
        choice best = choose_thread(reader, needs_user);
        recent->thread_state = best.thread_state;
        recent->likelihood = best.likelihood;
        recent->made_at = tn_monotonic_ns();
        stack = best.stack;
    }
    recent->user_frame = stack.user_frame;
    return needs_user ? (summary){.user = stack.user} : stack;
}

static uint16_t site_of(const tn_reader *reader, const summary *stack, bool may_borrow,
                        char text[TN_LINE_SIZE]);

/* The site of the thread that this one works for. With `needs_user`, only its user's line. */
static uint16_t site_of_waiting_thread(const tn_python *python, bool needs_user,
                                       char text[TN_LINE_SIZE])
{
    static recent_choice recents[2];
    recent_choice *recent = &recents[needs_user];
    tn_reader reader = {python, tn_own_thread_id()};
    bool stands = tn_monotonic_ns() - recent->made_at < CHOICE_NS;
    if (stands) {
        uintptr_t top = needs_user ? 0 : tn_innermost_frame(&reader, recent->thread_state);
        tn_position user = position_in(&reader, recent->user_frame);
        uint64_t site =
            recent->marked_site ^ mark_of(&reader, position_in(&reader, top), user, text);
        if (site >> SITE_BITS == 0) {
            return (uint16_t)site;
        }
    }
    summary stack = read_chosen_thread(&reader, needs_user, recent, stands);
    uint16_t site = site_of(&reader, &stack, !needs_user, text);
    recent->marked_site = mark_of(&reader, stack.top, stack.user, text) | site;
    return site;
}

static uint16_t site_of(const tn_reader *reader, const summary *stack, bool may_borrow,
                        char text[TN_LINE_SIZE])
{
    uint16_t borrowed =
        may_borrow && !stack->user.file ? site_of_waiting_thread(reader->python, true, text) : 0;
    strcpy(text, borrowed ? tn_site_text(borrowed) : "");
    return write_line(reader, stack, text) ? tn_site_add(text) : 0;
}

/* Only Python's exit frees a thread's frames under it. That cannot happen while the thread holds
 * the GIL, or to the main thread, which is the one that exits. Then the frames can be read
 * directly, which is many times quicker, once the layout has proved right for a real stack. */
static atomic_bool layout_is_proved;

static bool can_read_directly(uintptr_t own)
{
    return atomic_load_explicit(&layout_is_proved, memory_order_relaxed) &&
           (tn_holds_gil(own) || (tn_own_thread_id() == tn_process_id() && tn_python_is_running()));
}

static uint16_t own_site(const tn_python *python)
{
    char text[TN_LINE_SIZE];
    uintptr_t own = tn_own_thread_state();
    tn_reader reader = {python, own && can_read_directly(own) ? 0 : tn_own_thread_id()};
    summary stack = summarize(&reader, own);
    if (reader.process && !is_empty(&stack)) {
        atomic_store_explicit(&layout_is_proved, true, memory_order_relaxed);
    }
    bool is_helper = !stack.user.file && tn_own_thread_id() != tn_process_id();
    return is_helper && is_empty(&stack) ? site_of_waiting_thread(python, false, text)
                                         : site_of(&reader, &stack, is_helper, text);
}

uint16_t tn_running_site(void)
{
    int code = errno;
    uint16_t site = tn_own_python() ? own_site(tn_own_python()) : 0;
    errno = code;
    return site;
}

/* A process grows when a thread touches new pages, and the kernel counts those for each thread.
 * Returns the Python thread that touched the most since the last call, or 0 if all touched few. */
static uintptr_t growing_thread(const tn_reader *reader)
{
    static struct {
        int id;
        uint64_t faults;
    } seen[MAX_THREADS];
    uint64_t most = 8;
    uintptr_t found = 0;
    tn_thread thread = {0};
    for (int count = 0; count < MAX_THREADS && tn_next_thread(reader, &thread); count++) {
        size_t slot = (unsigned)thread.id % MAX_THREADS;
        if (count == 0 && thread.id == reader->process && !thread.next) {
            seen[slot].id = 0;
            return thread.state; /* it is the only one */
        }
        /* At first sight, the main thread's count is mostly from long ago. */
        uint64_t faults = tn_thread_faults(reader->process, thread.id);
        uint64_t before = seen[slot].id == thread.id     ? seen[slot].faults
                          : thread.id == reader->process ? faults
                                                         : 0;
        if (faults > before + most) {
            most = faults - before;
            found = thread.state;
        }
        seen[slot].id = thread.id;
        seen[slot].faults = faults;
    }
    return found;
}

int tn_running_line_of(int process, uintptr_t address, char text[TN_LINE_SIZE])
{
    tn_python python;
    tn_peek_result result =
        process > 0 && address ? tn_peek(process, address, &python, sizeof python) : TN_PEEK_FAILED;
    text[0] = '\0';
    if (result != TN_PEEK_DONE || python.self != address || !tn_offsets_fit(&python)) {
        return result == TN_PEEK_REFUSED ? -1 : 0;
    }
    python.scripts[sizeof python.scripts - 1] = '\0';
    tn_reader reader = {&python, process};
    uintptr_t growing = growing_thread(&reader);
    summary stack = growing ? summarize(&reader, growing) : choose_thread(&reader, false).stack;
    if (!stack.user.file && !is_empty(&stack)) {
        stack.user = choose_thread(&reader, true).stack.user;
    }
    return write_line(&reader, &stack, text);
}
