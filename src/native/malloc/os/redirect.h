/* A library that was loaded with RTLD_DEEPBIND, or a call such as ctypes.CDLL("libc.so.6").free,
 * looks its functions up in glibc itself, where a preload has no effect. glibc's free would crash
 * on a large block. So this changes glibc's symbol table in memory, and a later lookup there finds
 * this library's functions. */
#ifndef TN_REDIRECT_H
#define TN_REDIRECT_H

/* Does nothing unless glibc's is the next allocator, and the system allows the change. */
void tn_redirect_glibc(void);

#endif
