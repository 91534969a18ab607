/* SPDX-License-Identifier: MIT */
/* In a time namespace the clocks are offset, and some kernels forget that in a ring's timeouts. */
#include "support/process.h"

#include <poll.h>
#include <sched.h>
#include <stdio.h>

SUITE(time_namespace);

/* In seconds; set before the child starts. */
static long long monotonic_offset, boottime_offset;

static void check_clock(enum chime_clock clock)
{
	struct chime_pool *pool = POOL(.clock = clock, .core_workers = CHIME_ZERO, .max_workers = 2,
				       .keep_alive = 10 * CHIME_MS);
	struct chime_pool *loop = POOL(.clock = clock, .max_workers = CHIME_ZERO);
	struct pollfd watch = { .fd = chime_fd(loop), .events = POLLIN };
	atomic_int runs = 0;

	assert_sleeps_soundly(pool);
	EVENTUALLY(stats_of(pool).workers == 0);
	finish_pool(pool);

	accepted(chime_after(loop, 5 * CHIME_MS, count_run, &runs));
	for (int wakeups = 0; !runs; wakeups++) {
		ASSERT_THAT(wakeups, <, 5);
		ASSERT_EQ(poll(&watch, 1, PATIENCE / CHIME_MS), 1);
		ASSERT_THAT(chime_run(loop, 0, 0), >=, 0);
	}
	finish_pool(loop);
}

static void check_clocks(void)
{
	check_clock(CHIME_CLOCK_MONOTONIC);
	check_clock(CHIME_CLOCK_BOOTTIME);
	check_clock(CHIME_CLOCK_REALTIME);
}

/* A new namespace is for the children of the process that makes it. */
static void make_namespace(void)
{
	char offsets[128];

	snprintf(offsets, sizeof(offsets), "monotonic %lld 0\nboottime %lld 0\n", monotonic_offset,
		 boottime_offset);
	if (unshare(CLONE_NEWTIME) != 0 && unshare(CLONE_NEWUSER | CLONE_NEWTIME) != 0)
		skip_without("the right to make a time namespace");
	if (!write_file("/proc/self/timens_offsets", offsets))
		skip_without("the right to set a time namespace's offsets");
	in_child(check_clocks);
}

static void check_offsets(long long monotonic, long long boottime)
{
	/* What was learnt from this pool does not hold in the namespace. */
	finish_pool(POOL(.flags = CHIME_PRESTART));
	monotonic_offset = monotonic;
	boottime_offset = boottime;
	in_child(make_namespace);
}

Test(time_namespace, with_clocks_ahead)
{
	check_offsets(100000, 200000);
}

/* No clock may be set below zero. */
Test(time_namespace, with_clocks_behind)
{
	check_offsets(-real_now() / CHIME_SEC, -real_now() / CHIME_SEC);
}

Test(time_namespace, with_only_boottime_ahead)
{
	check_offsets(0, 100000);
}
