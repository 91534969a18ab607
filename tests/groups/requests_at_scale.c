/* SPDX-License-Identifier: MIT */
/* Many suspended tasks, tenants and waiting members: their cost, and what the dump says of them. */
#include "starting.h"
#include "support/process.h"

#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

SUITE(requests_at_scale);

#define MILLION 1000000
#define TENANTS 10000
#define MEMBERS 100000

static void assert_nobody_wakes(struct chime_pool *pool)
{
	ASSERT_EQ(chime_wait_idle(pool, PATIENCE), 0);
	ASSERT_EQ(chime_next_deadline(pool), CHIME_FOREVER);
	await_silence("");
}

static int suspend_until_stopped(void *runs)
{
	count_run(runs);
	return chime_stop_requested() ? 0 : chime_suspend(CHIME_FOREVER);
}

Test(requests_at_scale, a_million_suspended_tasks_take_100_bytes_each_and_wake_nobody,
     .init = skip_if_sanitized)
{
	struct chime_pool *pool = WORKERS(2);
	const int64_t before = resident_bytes();
	atomic_int runs = 0;

	for (int i = 0; i < MILLION; i++)
		SCHEDULE(pool, suspend_until_stopped, &runs, .flags = i % 2 ? CHIME_SUSPENDED : 0);
	assert_nobody_wakes(pool);
	ASSERT_EQ(runs, MILLION);
	ASSERT_EQ(stats_of(pool).pending, MILLION);
	ASSERT_THAT(resident_bytes() - before, <=, 100 * MILLION);
	ASSERT_THAT(stats_of(pool).bytes, <=, 100 * MILLION);
	ASSERT_THAT(stats_of(pool).bytes, >, (resident_bytes() - before) / 2);
	finish_pool(pool);
	ASSERT_EQ(runs, 2 * MILLION);
}

Test(requests_at_scale, tenants_with_a_rate_wake_nobody_while_nothing_waits)
{
	struct chime_pool *pool = WORKERS(2);
	atomic_int runs = 0;

	for (int i = 0; i < TENANTS; i++) {
		const chime_id tenant = GROUP(pool, .interval = CHIME_MS, .max_active = 4);

		SCHEDULE(pool, count_run, &runs, .group = tenant);
		SCHEDULE(pool, count_run, &runs, .group = tenant);
	}
	EVENTUALLY(runs == 2 * TENANTS);
	assert_nobody_wakes(pool);
	finish_groups(pool);
}

Test(requests_at_scale, tenants_give_their_memory_back)
{
	struct chime_pool *pool = bare_pool();
	uint64_t bytes = 0;

	for (int i = 0; i < 3 * TENANTS; i++) {
		const chime_id tenant = GROUP(pool, .interval = HOUR);

		SCHEDULE(pool, do_nothing, .group = tenant);
		SCHEDULE(pool, do_nothing, .group = tenant);
		ASSERT_EQ(chime_cancel(pool, tenant), 0);
		if (i == TENANTS)
			bytes = stats_of(pool).bytes;
	}
	ASSERT_THAT(stats_of(pool).bytes, <=, 2 * bytes);
	finish_groups(pool);
}

/* ---- Loads that quadratic time would not finish within PATIENCE ---- */

static chime_id ids[MEMBERS];
static atomic_int members_run; /* [any] */

static chime_id fill_paused_group(struct chime_pool *pool, uint32_t flags)
{
	const chime_id group = GROUP(pool, PAUSED, .flags = CHIME_KEEP);
	unsigned int seed = 1;

	for (int i = 0; i < MEMBERS; i++)
		ids[i] = SCHEDULE(pool, count_run, &members_run, .group = group, .flags = flags,
				  .rank = random_below(&seed, 2) * random_below(&seed, MEMBERS));
	close_group(pool, group);
	return group;
}

static void let_all_in(struct chime_group limits)
{
	struct chime_pool *pool = bare_pool();
	const int64_t start = real_now();

	ASSERT_EQ(chime_group_set_limits(pool, fill_paused_group(pool, 0), &limits), 0);
	advance(pool, HOUR);
	ASSERT_EQ(stats_of(pool).completed, MEMBERS);
	ASSERT_THAT(real_now() - start, <, PATIENCE);
	finish_groups(pool);
}

Test(requests_at_scale, waiting_members_are_let_in_at_once_or_one_by_one)
{
	let_all_in((struct chime_group){ 0 });
	let_all_in((struct chime_group){ .max_active = 1 });
}

Test(requests_at_scale, waiting_members_are_cancelled_at_once_or_one_by_one)
{
	struct chime_pool *pool = bare_pool();
	const chime_id group = fill_paused_group(pool, 0);
	const int64_t start = real_now();

	for (int i = 0; i < MEMBERS / 2; i++)
		ASSERT_EQ(chime_cancel(pool, ids[i * 7 % MEMBERS]), 0);
	ASSERT_EQ(chime_cancel(pool, group), 0);
	ASSERT_EQ(stats_of(pool).cancelled, MEMBERS);
	ASSERT_THAT(real_now() - start, <, PATIENCE);
	finish_groups(pool);
}

Test(requests_at_scale, a_loop_that_cancels_suspended_members_runs_them_all)
{
	struct chime_pool *pool = bare_pool();
	const chime_id group = fill_paused_group(pool, CHIME_SUSPENDED);
	const int64_t start = real_now();

	ASSERT_EQ(chime_cancel_sync(pool, group), 1);
	ASSERT_EQ(members_run, MEMBERS);
	ASSERT_THAT(real_now() - start, <, PATIENCE);
	finish_groups(pool);
}

static int stop_slowly(void *runs)
{
	return ++*(char *)runs < 3 ? chime_suspend(1) : 0;
}

Test(requests_at_scale, a_loop_that_is_destroyed_runs_those_of_a_serial_group)
{
	static char runs[MEMBERS / 2];
	struct chime_pool *pool = POOL(.max_workers = CHIME_ZERO);
	const chime_id group = GROUP(pool, .max_running = 1);
	const int64_t start = real_now();

	for (int i = 0; i < COUNT_OF(runs); i++)
		SCHEDULE(pool, stop_slowly, &runs[i], UNTIL_RESUMED, .group = group, .rank = -i);
	finish_groups(pool);
	ASSERT_EQ(runs[0], 3);
	ASSERT_THAT(real_now() - start, <, PATIENCE);
}

static int await_requests(void *pool)
{
	const chime_id tenant = TRY_GROUP(pool, .max_active = 2);
	chime_id last = 0;

	for (int i = 0; i < MEMBERS / 2; i++) {
		const chime_id request = TRY_GROUP(pool, .group = tenant);

		last = TRY_SCHEDULE(pool, count_run, &members_run, .group = request,
				    .flags = i == MEMBERS / 2 - 1 ? CHIME_KEEP : 0);
		chime_group_close(pool, request);
	}
	return chime_wait(pool, last, CHIME_FOREVER, NULL);
}

Test(requests_at_scale, the_only_worker_awaits_the_last_of_many_waiting_groups)
{
	struct chime_pool *pool = WORKERS(1);

	ASSERT_EQ(result_of_task(pool, await_requests, pool), CHIME_COMPLETED);
	EVENTUALLY(members_run == MEMBERS / 2);
	finish_groups(pool);
}

/* ---- The dump ---- */

/* Asserts that the first line with @subject has @text too. */
static void assert_dumped(struct chime_pool *pool, const char *subject, const char *text)
{
	char dump[4096] = "", *line;
	const int fd = memfd_create("dump", MFD_CLOEXEC);

	ASSERT_EQ(chime_dump(pool, fd), 0);
	ASSERT_THAT(pread(fd, dump, sizeof(dump) - 1, 0), >, 0);
	close(fd);
	line = strstr(dump, subject);
	if (!line || !memmem(line, strcspn(line, "\n"), text, strlen(text)))
		cr_assert_fail("no \"%s\" after %s in:\n%s", text, subject, dump);
}

Test(requests_at_scale, the_dump_shows_what_is_suspended_and_who_waits_at_which_limit)
{
	struct chime_pool *pool = bare_pool();
	const chime_id full = GROUP(pool, .max_active = 2, .name = "full");
	const chime_id paced = GROUP(pool, .interval = 500, .name = "paced");
	const chime_id paused = GROUP(pool, PAUSED, .name = "paused");
	const chime_id inner = GROUP(pool, .group = full, .name = "first");
	chime_id late;
	atomic_int runs = 0;

	for (int i = 0; i < 3; i++) {
		SCHEDULE(pool, suspend_until_stopped, &runs, .group = inner, .name = "read");
		SCHEDULE(pool, suspend_until_stopped, &runs, .group = full, .name = "query");
		SCHEDULE(pool, do_nothing, .group = paced, .name = "call");
		SCHEDULE(pool, do_nothing, .group = paused, .name = "call");
	}
	late = GROUP(pool, .group = full, .name = "late");
	SCHEDULE(pool, do_nothing, .group = late, .name = "call");
	advance(pool, 0);
	assert_dumped(pool, "pending tasks", ": 12,");
	assert_dumped(pool, "3 \"read\"", "3 suspended");
	assert_dumped(pool, "3 \"query\"", "1 suspended, 2 held by a limit");
	assert_dumped(pool, "\"full\": 5", "2 active, 3 waiting to start under a .max_active of 2");
	assert_dumped(pool, "\"paced\"", "2 waiting to start at an .interval of 500 ns");
	assert_dumped(pool, "\"paused\"", "3 waiting to start while it is paused");
	assert_dumped(pool, "\"late\"", "1 waiting to start until this group does");
	finish_groups(pool);
}
