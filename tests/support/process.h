/* SPDX-License-Identifier: MIT */
/* For tests of what chime does to its process: children, skips, and what /proc shows. */
#ifndef PROCESS_H
#define PROCESS_H

#include "support.h"

#include <sys/types.h>

#define KIB INT64_C(1024)
#define MIB (1024 * KIB)

/* ---- Children and skips (child.c) ---------------------------------------- */

/*
 * Runs @body in a child of fork(), which has one thread and may change itself for good. There a
 * failed assertion prints its message and ends the child.
 */
pid_t start_child(void (*body)(void));

/* Waits for a child, and fails or skips if it did. One that hangs is killed, and fails. */
void await_child(pid_t child);

void in_child(void (*body)(void));

/* Ends the test, or the child, and says that it was skipped for want of @what. */
void skip_without(const char *what);

/* For tests of memory, which the address sanitizer reserves by the terabyte and holds back. */
void skip_if_sanitized(void);

/* For tests that mean something only where workers get rings. */
void skip_unless_uring(void);

/* ---- Looking at this process (process.c) --------------------------------- */

/* The number after @label in the first line of @path that starts with it. */
int64_t read_number(const char *path, const char *label);

/* Writes @text to @path, and returns whether the kernel took it. */
bool write_file(const char *path, const char *text);

int count_threads(void);
int count_threads_awake(void);
int count_descriptors(void);
int count_rings(void);
int count_ring_mappings(void);
int64_t resident_bytes(void);
int64_t mapped_bytes(void);

/* ---- Ordinary work (exercise.c) ------------------------------------------ */

/* Asserts that a queued task and a timer run, the timer not early, and that a far one cancels. */
void exercise(struct chime_pool *pool);

/* Asserts that a timer is not early, and that the workers sleep until it is due. */
void assert_sleeps_soundly(struct chime_pool *pool);

/* The workers of a pool that leaves their number to the library. */
int default_workers(void);

#endif
