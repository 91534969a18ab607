/* SPDX-License-Identifier: MIT */
/* Runs the code of the guide's page on requests, and checks its claims. */
#include <chime.h>

#include "check.h"

#include <errno.h>
#include <stdatomic.h>

#include "requests.inc"

/* The calls are on pools with no workers, so only the main thread touches these. */
static int starts, cancels;

static void io_start(struct call *call)
{
	call->buffer[0] = '\0';
	starts++;
}

static void io_cancel(struct call *call)
{
	CHECK(!call->is_back);
	cancels++;
}

static struct chime_pool *pool_of(struct chime_config config)
{
	struct chime_pool *pool;

	CHECK(chime_create(&config, &pool) == 0);
	return pool;
}

static struct chime_pool *manual_loop(void)
{
	starts = cancels = 0;
	return pool_of(
		(struct chime_config){ .clock = CHIME_CLOCK_MANUAL, .max_workers = CHIME_ZERO });
}

static chime_id kept_group(struct chime_pool *pool, int64_t timeout)
{
	return chime_group_open(pool,
				&(struct chime_group){ .timeout = timeout, .flags = CHIME_KEEP });
}

static chime_id kept_task(struct chime_pool *pool, chime_id group, chime_fn run, void *arg)
{
	return chime_schedule(
		pool, &(struct chime_task){ run, arg, .group = group, .flags = CHIME_KEEP });
}

static int result_of(struct chime_pool *pool, chime_id id)
{
	int result;

	CHECK(chime_wait(pool, id, 30 * CHIME_SEC, &result) > 0);
	return result;
}

static void a_call_outlives_its_timeout(void)
{
	struct chime_pool *pool = manual_loop();
	struct call quick = { .pool = pool }, slow = { .pool = pool };
	const chime_id group = kept_group(pool, CHIME_SEC);

	CHECK(kept_task(pool, group, run_call, &quick) > 0);
	CHECK(kept_task(pool, group, run_call, &slow) > 0);
	chime_advance(pool, 0);
	on_io_done(&quick, 7);
	chime_advance(pool, 60 * CHIME_SEC);
	CHECK(result_of(pool, quick.task) == 7 && starts == 2 && cancels == 1);
	CHECK(chime_cancel(pool, slow.task) == -EBUSY);
	CHECK(chime_wait(pool, group, 0, NULL) == -ETIMEDOUT);
	on_io_done(&slow, -ECANCELED);
	chime_advance(pool, 0);
	CHECK(result_of(pool, slow.task) == -ETIMEDOUT && result_of(pool, group) == -ETIMEDOUT);
	chime_destroy(pool);
}

static void a_tenant_keeps_to_its_limits(void)
{
	struct chime_pool *pool = manual_loop();
	const chime_id everything = kept_group(pool, 0), tenant = open_tenant(pool, everything);
	struct call calls[20] = { 0 };
	struct chime_status status;

	for (int i = 0; i < 20; i++) {
		calls[i].pool = pool;
		CHECK(start_request(pool, tenant, run_call, &calls[i]) > 0);
	}
	CHECK(start_request(pool, tenant, run_call, NULL) == -EAGAIN);
	chime_advance(pool, 0);
	CHECK(chime_query(pool, tenant, &status) == 0);
	CHECK(starts == 4 && status.active == 4 && status.waiting == 16);
	for (int i = 0; i < 20; i++) {
		on_io_done(&calls[i], 0);
		chime_advance(pool, 0);
	}

	/* The burst is used up. */
	calls[0] = (struct call){ .pool = pool };
	CHECK(start_request(pool, tenant, run_call, &calls[0]) > 0);
	chime_advance(pool, 10 * CHIME_MS - 1);
	CHECK(starts == 20);
	chime_advance(pool, 1);
	CHECK(starts == 21);
	on_io_done(&calls[0], 0);
	chime_advance(pool, 0);
	CHECK(drain(pool, everything, &tenant, 1, 0));
	chime_destroy(pool);
}

static int sleep_for(void *duration)
{
	return chime_sleep(*(int64_t *)duration);
}

static int64_t for_ever = CHIME_FOREVER, briefly = CHIME_MS;

static int check_time_left(void *unused)
{
	(void)unused;
	return chime_time_left() <= 60 * CHIME_SEC ? -EDOM : 0;
}

static int fail_on(void *other)
{
	return run_on(other, check_time_left, NULL);
}

static int cancel_self_and_sleep_on(void *pools)
{
	chime_cancel(((struct chime_pool **)pools)[0], chime_self());
	return run_on(((struct chime_pool **)pools)[1], sleep_for, &for_ever);
}

static void deadlines_and_stops_cross_pools(void)
{
	struct chime_pool *pool = pool_of((struct chime_config){ 0 });
	struct chime_pool *pools[] = { pool, pool_of((struct chime_config){ 0 }) };
	const chime_id group = kept_group(pool, 60 * CHIME_SEC);

	CHECK(result_of(pool, kept_task(pool, 0, fail_on, pools[1])) == 0);
	CHECK(result_of(pool, kept_task(pool, group, fail_on, pools[1])) == -EDOM);
	CHECK(result_of(pool, kept_task(pool, group, cancel_self_and_sleep_on, pools)) ==
	      -ECANCELED);
	chime_destroy(pool);
	chime_destroy(pools[1]);
}

static int refuse(void)
{
	return -ECONNREFUSED;
}

static void retrying(void)
{
	struct chime_pool *pool = manual_loop();
	struct upload patient = { .pool = pool, .attempt = refuse }, hurried = patient;
	const chime_id id =
		kept_task(pool, kept_group(pool, CHIME_SEC), upload_with_retry, &hurried);

	CHECK(chime_submit(pool, upload_with_retry, &patient) > 0);
	chime_advance(pool, (200 + 400 + 800 + 1600) * CHIME_MS - 1);
	CHECK(patient.failures == 4);
	chime_advance(pool, 60 * CHIME_SEC);
	CHECK(patient.failures == 5);
	CHECK(hurried.failures == 3 && result_of(pool, id) == -ECONNREFUSED);
	chime_destroy(pool);
}

static bool drains_in_time(int64_t *work, int64_t grace)
{
	struct chime_pool *pool = pool_of((struct chime_config){ 0 });
	const chime_id everything = kept_group(pool, 0), tenant = open_tenant(pool, everything);
	struct chime_stats stats;
	bool in_time;

	for (int i = 0; i < 10; i++)
		CHECK(start_request(pool, tenant, sleep_for, work) > 0);
	in_time = drain(pool, everything, &tenant, 1, grace);
	CHECK(chime_query(pool, everything, &(struct chime_status){ 0 }) == -ENOENT);
	CHECK(chime_wait_idle(pool, CHIME_FOREVER) == 0 && chime_get_stats(pool, &stats) == 0);
	CHECK(stats.groups == 0 && stats.completed == (in_time ? 10 : 0));
	chime_destroy(pool);
	return in_time;
}

int main(void)
{
	a_call_outlives_its_timeout();
	a_tenant_keeps_to_its_limits();
	deadlines_and_stops_cross_pools();
	retrying();
	CHECK(drains_in_time(&briefly, 30 * CHIME_SEC));
	CHECK(!drains_in_time(&for_ever, 0));
	return 0;
}
