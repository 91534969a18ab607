/* SPDX-License-Identifier: MIT */
/* What the tests of chime in an awkward process share. */
#ifndef HOST_H
#define HOST_H

#include "support/process.h"

#include <seccomp.h>

/* Gives this thread, and those that it starts, the filter. Skips the test if it cannot. */
void load_filter(scmp_filter_ctx filter);

/* The same, with a filter that answers the system call @name with @action and allows the rest. */
void filter_one_call(const char *name, uint32_t action);

/* Runs a task, and returns its result. It sleeps only in chime_wait(). */
static inline int run_on(struct chime_pool *pool, chime_fn run, void *arg, int64_t delay)
{
	const chime_id id =
		SCHEDULE(pool, .run = run, .arg = arg, .delay = delay, .flags = CHIME_KEEP);
	int result = 0;

	ASSERT_EQ(chime_wait(pool, id, PATIENCE, &result), CHIME_COMPLETED);
	ASSERT_EQ(chime_release(pool, id), 0);
	return result;
}

#endif
