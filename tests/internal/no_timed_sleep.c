/* SPDX-License-Identifier: MIT */
/*
 * For programs whose pools have one free worker, no keep-alive and no timer on a real clock. Such a
 * worker sleeps until it is woken. A sleep with a time limit would be a back-off, in which it is
 * deaf to new work although no other worker is in its way. That ends the program.
 */
#include <stdio.h>
#include <stdlib.h>

#include "sys/parker.h"

__typeof__(parker_wait) __real_parker_wait, __wrap_parker_wait;

void __wrap_parker_wait(struct parker *parker, struct ring *ring, uint32_t seen, clockid_t clock,
			int64_t deadline, int64_t limit)
{
	if (deadline != CHIME_FOREVER || limit != CHIME_FOREVER) {
		(void)fputs("A worker backed off, and no other was in its way\n", stderr);
		abort();
	}
	__real_parker_wait(parker, ring, seen, clock, deadline, limit);
}
