/* SPDX-License-Identifier: MIT */
/* As scenarios.c, for suspended tasks and the limits on starting. */
#include "tally.h"

TestSuite(faults_in_requests, .timeout = TEST_SECONDS, .fini = name_the_fault);

/* Zero if it was refused. */
static chime_id try_group(struct chime_pool *pool, struct chime_group group)
{
	const chime_id id = chime_group_open(pool, &group);

	if (id < 0)
		assert_excused(id, -EAGAIN);
	return id < 0 ? 0 : id;
}

#define TRY_GROUP(pool, ...) try_group(pool, (struct chime_group){ __VA_ARGS__ })

/* Returns how many of the tenant's members were accepted. */
static int add_requests(struct chime_pool *pool, chime_id tenant)
{
	int members = 0;

	for (int i = 0; i < 2; i++) {
		const chime_id request = TRY_GROUP(pool, .group = tenant, .interval = i);

		members += !!request + !!OFFER(pool, .group = tenant, .priority = i + 1);
		if (request) {
			OFFER(pool, .group = request, .priority = i + 3, .flags = CHIME_SUSPENDED);
			ASSERT_EQ(chime_group_close(pool, request), 0);
		}
		members -= request && tallies[offered - 1].id < 0;
	}
	return members;
}

/* A member that was refused, and had kept its place, would hold up all the rest. */
static void pace_a_tenant(void)
{
	struct chime_pool *pool = TRY_POOL(.max_workers = CHIME_ZERO, .clock = CHIME_CLOCK_MANUAL,
					   .queue_capacity = 1);
	const struct chime_group limits = { .max_active = 1, .interval = 10 };
	const chime_id tenant = pool ? TRY_GROUP(pool, .max_active = CHIME_ZERO) : 0;

	if (tenant) {
		const int members = add_requests(pool, tenant), requests = count_requests();

		ASSERT_EQ(status_of(pool, tenant).waiting, members);
		ASSERT_EQ(chime_group_set_limits(pool, tenant, &limits), 0);
		advance(pool, HOUR);
		ASSERT_EQ(stats_of(pool).completed, stats_of(pool).accepted);
		ASSERT_EQ(status_of(pool, tenant).active, 0);
		ASSERT_EQ(count_requests(), requests);
	}
	if (pool) {
		ASSERT_EQ(stats_of(pool).groups, tenant != 0);
		settle(pool);
	}
}

Test(faults_in_requests, of_a_tenant_with_limits)
{
	fail_each_request(pace_a_tenant);
}

static int suspend_four_times(void *runs)
{
	return ++*(atomic_int *)runs <= 4 ? chime_suspend(HOUR) : 0;
}

/* It runs again after a resume, a timeout, a cancel and a reset. */
static void run_again_four_ways(struct chime_pool *pool, chime_id id, const atomic_int *runs)
{
	const int requests = count_requests();

	advance(pool, 0);
	ASSERT_EQ(chime_resume(pool, id), 0);
	advance(pool, HOUR);
	ASSERT_EQ(chime_cancel(pool, id), -EBUSY);
	advance(pool, 0);
	ASSERT_EQ(chime_reset(pool, id, 0), 0);
	ASSERT_EQ(chime_cancel_sync(pool, id), 1);
	ASSERT_EQ(*runs, 5);
	ASSERT_EQ(count_requests(), requests);
}

static void suspend_and_resume(void)
{
	struct chime_pool *pool = TRY_POOL(.max_workers = CHIME_ZERO, .clock = CHIME_CLOCK_MANUAL);

	for (int i = 0; pool && i < 2; i++) {
		atomic_int runs = 0;
		const chime_id id = TRY_SCHEDULE(pool, suspend_four_times, &runs, .priority = i,
						 .flags = i ? CHIME_SUSPENDED : 0);

		if (id > 0)
			run_again_four_ways(pool, id, &runs);
		else
			assert_excused(id, -ENOMEM);
	}
	if (pool)
		finish_pool(pool);
}

Test(faults_in_requests, running_again_asks_for_nothing)
{
	fail_each_request(suspend_and_resume);
}
