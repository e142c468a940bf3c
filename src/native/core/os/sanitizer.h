/* AddressSanitizer's macros, which do nothing in a build without it. */
#ifndef TN_SANITIZER_H
#define TN_SANITIZER_H

#include <stdbool.h>

#ifndef __has_feature
#define __has_feature(name) 0
#endif
#if defined(__SANITIZE_ADDRESS__) || __has_feature(address_sanitizer)
#include <sanitizer/asan_interface.h>
#define TN_UNDER_ASAN true
#else
#define ASAN_POISON_MEMORY_REGION(address, size) ((void)(address), (void)(size))
#define ASAN_UNPOISON_MEMORY_REGION(address, size) ((void)(address), (void)(size))
#define TN_UNDER_ASAN false
#endif

#endif
