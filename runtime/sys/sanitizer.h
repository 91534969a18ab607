/* SPDX-License-Identifier: MIT */
/*
 * What a program's sanitizers cannot see in a library that was built without them: which calls are
 * ordered, and where pointers are kept. Their functions are weak, and null in any other program.
 */
#pragma once

#include "sys/base.h"

#if defined(__SANITIZE_THREAD__)
#define CHIME_TSAN
#elif defined(__has_feature)
#if __has_feature(thread_sanitizer)
#define CHIME_TSAN
#endif
#endif

__attribute__((weak)) void __tsan_acquire(void *key);
__attribute__((weak)) void __tsan_release(void *key);
__attribute__((weak)) void __lsan_register_root_region(const void *start, size_t size);
__attribute__((weak)) void __lsan_unregister_root_region(const void *start, size_t size);
__attribute__((weak)) void _vgnU_freeres(int what); /* in the library that valgrind preloads */

/* False if the library is instrumented itself: its notes would hide its own missing barriers. */
static inline bool sanitizer_finds_races(void)
{
#ifdef CHIME_TSAN
	return false;
#else
	return unlikely(__tsan_acquire);
#endif
}

/* What a thread did before a release happens before what follows a later acquire of that @key. */
static inline void sanitizer_release(void *key)
{
	if (sanitizer_finds_races())
		__tsan_release(key);
}

static inline void sanitizer_acquire(void *key)
{
	if (sanitizer_finds_races())
		__tsan_acquire(key);
}

static inline bool sanitizer_finds_leaks(void)
{
	return unlikely(__lsan_register_root_region);
}

/* What a root points to is not leaked. */
static inline void sanitizer_add_root(void *start, size_t size)
{
	if (sanitizer_finds_leaks())
		__lsan_register_root_region(start, size);
}

static inline void sanitizer_remove_root(void *start, size_t size)
{
	if (sanitizer_finds_leaks())
		__lsan_unregister_root_region(start, size);
}
