/* SPDX-License-Identifier: MIT */
/* glibc takes the program's thread-local data out of each thread's stack. */
#include "host.h"

#include <string.h>

#define STACK (128 * KIB)

SUITE(stacks);

static _Thread_local volatile char scratch[4 * STACK];

static int use_half_the_stack(void *arg)
{
	volatile char frame[STACK / 2];

	(void)arg;
	for (size_t i = sizeof(frame); i--;)
		frame[i] = scratch[i]++;
	return frame[0];
}

static void check_stack_of(struct chime_pool *pool)
{
	run_on(pool, use_half_the_stack, NULL, 0);
	finish_pool(pool);
}

Test(stacks, thread_local_data_does_not_count_toward_the_size_asked_for)
{
	check_stack_of(POOL(.stack_size = STACK));
	check_stack_of(POOL(.stack_size = sizeof(scratch) + 16 * KIB));
}

Test(stacks, nor_does_it_use_up_a_small_default)
{
	pthread_attr_t attributes;

	ASSERT_EQ(pthread_attr_init(&attributes), 0);
	ASSERT_EQ(pthread_attr_setstacksize(&attributes, STACK), 0);
	ASSERT_EQ(pthread_setattr_default_np(&attributes), 0);
	pthread_attr_destroy(&attributes);
	check_stack_of(POOL(.max_workers = 1));
}
