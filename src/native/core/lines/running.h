/* Finds the Python line to blame for memory, without the GIL and without running any Python.
 *
 * A line's text is "user.py:12", "user.py:12 via package/file.py:34", or a library's line alone if
 * no thread runs the user's code. During an import, "<import>" stands for the library's line. */
#ifndef TN_RUNNING_H
#define TN_RUNNING_H

#include "lines/interpreter.h"

#define TN_LINE_SIZE 2304

/* The site of the line that this thread is working for, or 0. It is safe inside malloc, at any time
 * in the life of any program, and keeps errno. The caller must not hold the allocator's lock. */
uint16_t tn_running_site(void);

/* Writes the line that most likely made another process grow. `python` is that process's
 * tn_python_address(). Returns the length of the text, 0 if no Python code is running there, or -1
 * if the system forbids reading the process. One thread at a time may call it. */
int tn_running_line_of(int process, uintptr_t python, char text[TN_LINE_SIZE]);

#endif
