/* SPDX-License-Identifier: MIT */
/* Structs that come with their size, so that programs and libraries of different ages agree. */
#ifndef CHIME_API_SIZED_H
#define CHIME_API_SIZED_H

#include <errno.h>
#include <string.h>

#include "sys/base.h"

#pragma GCC visibility push(hidden)

/* Extends a short struct with zeros. -E2BIG if a longer one has anything set beyond ours. */
static inline int sized_read(void *ours, size_t our_size, const void *theirs, size_t their_size)
{
	const unsigned char *bytes = theirs;

	for (size_t i = our_size; i < their_size; i++)
		if (bytes[i])
			return -E2BIG;
	memset(ours, 0, our_size);
	memcpy(ours, theirs, their_size < our_size ? their_size : our_size);
	return 0;
}

static inline void sized_write(void *theirs, size_t their_size, const void *ours, size_t our_size)
{
	memset(theirs, 0, their_size);
	memcpy(theirs, ours, their_size < our_size ? their_size : our_size);
}

#pragma GCC visibility pop

#endif /* CHIME_API_SIZED_H */
