/* SPDX-License-Identifier: MIT */
#ifndef EXAMPLES_CHECK_H
#define EXAMPLES_CHECK_H

#include <err.h>
#include <stdint.h>
#include <string.h>

/* Returns @result, or ends the program if it is a negative errno. */
static inline int64_t check(int64_t result, const char *what)
{
	if (result < 0)
		errx(1, "%s: %s", what, strerror((int)-result));
	return result;
}

#endif
