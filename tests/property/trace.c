/* SPDX-License-Identifier: MIT */
#include "trace.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define LINE_SIZE 256

static char text[1 << 18];
static size_t used;
static int depth;

void trace_clear(void)
{
	used = 0;
	depth = 0;
}

void trace_indent(int levels)
{
	depth += levels;
}

void trace(const char *format, ...)
{
	char line[LINE_SIZE];
	va_list args;

	va_start(args, format);
	(void)vsnprintf(line, sizeof(line), format, args);
	va_end(args);

	/* The end of a long record says more than its start. */
	if (used > sizeof(text) / 4 * 3) {
		used -= sizeof(text) / 2;
		memmove(text, text + sizeof(text) / 2, used);
	}
	used += (size_t)snprintf(text + used, sizeof(text) - used, "%*s%s\n", 2 * depth, "", line);
}

void trace_print(void)
{
	if (write(STDERR_FILENO, text, used) >= 0)
		used = 0;
}

void trace_fail(const char *format, ...)
{
	va_list args;

	trace_print();
	va_start(args, format);
	(void)fputs("FAILED: ", stderr);
	(void)vfprintf(stderr, format, args);
	(void)fputs("\n", stderr);
	va_end(args);
	abort();
}

void trace_compare(const char *what, int64_t got, int64_t want, const char *where)
{
	require(got == want, "in %s(), %s is %" PRId64 ", and should be %" PRId64, where, what, got,
		want);
}
