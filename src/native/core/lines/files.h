/* Tells the user's code from the rest, by the name of its file alone: a worker process never
 * imports Tenure, so nothing there can ask Python. */
#ifndef TN_FILES_H
#define TN_FILES_H

#include "lines/interpreter.h"

/* The later a kind, the more its lines tell the user. */
typedef enum {
    TN_FILE_HIDDEN,    /* Tenure and runpy */
    TN_FILE_IMPORTER,  /* importlib */
    TN_FILE_GENERATED, /* strings that were given to exec */
    TN_FILE_STANDARD,  /* the standard library */
    TN_FILE_ARRAYS, /* NumPy and CuPy, whose lines a report leaves out, as python/caller.c does */
    TN_FILE_PACKAGE,
    TN_FILE_USER,
} tn_file_kind;

tn_file_kind tn_kind_of_file(const tn_python *python, const char *name);

#endif
