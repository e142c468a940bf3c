/* Hints for the sanitizers, which do nothing in a build without them. */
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

/* ThreadSanitizer cannot see how a free-threaded Python orders its threads, unless that Python was
 * built with it. These mark where Python passes something from one thread to another. A function
 * that is TN_CONSTRUCTOR writes only to an object that no other thread can have yet. One that
 * is TN_WORLD_STOPPED is called by the garbage collector, which has stopped the other threads. */
#if defined(__SANITIZE_THREAD__) || __has_feature(thread_sanitizer)
#include <sanitizer/tsan_interface.h>
#define tn_hand_over(address) __tsan_release(address)
#define tn_take_over(address) __tsan_acquire(address)
#define TN_CONSTRUCTOR __attribute__((no_sanitize("thread")))
#else
#define tn_hand_over(address) (void)(address)
#define tn_take_over(address) (void)(address)
#define TN_CONSTRUCTOR
#endif
#define TN_WORLD_STOPPED TN_CONSTRUCTOR

#endif
