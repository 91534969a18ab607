/* SPDX-License-Identifier: MIT */
/* A record of what a test has done, which is printed if it fails. */
#ifndef TRACE_H
#define TRACE_H

#include <inttypes.h>

#define require(condition, ...) ((condition) ? (void)0 : trace_fail(__VA_ARGS__))
#define require_equal(got, want) trace_compare(#got, (int64_t)(got), (int64_t)(want), __func__)

void trace_clear(void);
void trace_indent(int levels);
__attribute__((format(printf, 1, 2))) void trace(const char *format, ...);

/* Prints the record and clears it. Safe in a signal handler. */
void trace_print(void);

/* Prints the record and the reason, and aborts. */
__attribute__((format(printf, 1, 2), noreturn)) void trace_fail(const char *format, ...);
void trace_compare(const char *what, int64_t got, int64_t want, const char *where);

#endif
