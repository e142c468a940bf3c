/* Loads shared libraries, for the plugins. A library is never closed: other code may share it, and
 * it may have threads and exit handlers of its own. */
#ifndef TN_LIBRARY_H
#define TN_LIBRARY_H

#include <dlfcn.h>

/* The first two return NULL on failure, and the third then says why. */

static inline void *tn_library_open(const char *path)
{
    return dlopen(path, RTLD_NOW | RTLD_LOCAL);
}

static inline void *tn_library_symbol(void *library, const char *name)
{
    return dlsym(library, name);
}

static inline const char *tn_library_error(void)
{
    return dlerror();
}

#endif
