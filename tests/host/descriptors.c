/* SPDX-License-Identifier: MIT */
/* A pool's descriptors do not grow with its workers, and it closes none of the program's. */
#include "host.h"

#include <fcntl.h>
#include <unistd.h>

#define WORKERS 24

SUITE(descriptors);

/* Each worker in turn waits for a timer, and is then held by it. */
static void check_descriptors_on(enum chime_clock clock, int most)
{
	const int before = count_descriptors();
	struct chime_pool *pool =
		POOL(.clock = clock, .core_workers = WORKERS, .flags = CHIME_PRESTART);
	struct gate gate = { 0 };

	for (int i = 1; i <= WORKERS; i++) {
		accepted(chime_after(pool, CHIME_MS, gate_task, &gate));
		EVENTUALLY(gate.arrived == i);
	}
	ASSERT_THAT(count_descriptors() - before, <=, most);
	gate_open(&gate);
	finish_pool(pool);
	ASSERT_EQ(count_descriptors(), before);
}

static void check_each_clock(void)
{
	check_descriptors_on(CHIME_CLOCK_MONOTONIC, 0);
	check_descriptors_on(CHIME_CLOCK_BOOTTIME, 4);
	check_descriptors_on(CHIME_CLOCK_REALTIME, 4);
}

Test(descriptors, workers_hold_none_of_their_own)
{
	in_child(check_each_clock);
}

static void reuse_the_rings_number(void)
{
	struct chime_pool *pool = POOL(.max_workers = 1);
	int fd;

	exercise(pool);
	fd = open("/dev/null", O_RDONLY | O_CLOEXEC);
	finish_pool(pool);
	ASSERT_EQ(close(fd), 0);
}

Test(descriptors, the_number_that_a_ring_had_is_the_programs_again)
{
	in_child(reuse_the_rings_number);
}
