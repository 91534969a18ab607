/* SPDX-License-Identifier: MIT */
/* Makes every probe fire, and writes to the file "expected" what a tracer should see. */
#include <chime.h>

#include "check.h"

#include <errno.h>
#include <inttypes.h>

#define RESULT (-5)

static FILE *expected;

static int work(void *arg)
{
	(void)arg;
	return RESULT;
}

static void expect(const char *probe, void *pool, chime_id id, int64_t last)
{
	fprintf(expected, "probe %s %p %" PRId64 " %#" PRIxPTR " %" PRId64 "\n", probe, pool, id,
		(uintptr_t)work, last);
}

static void cancel(struct chime_pool *pool, chime_id id, int result)
{
	CHECK(chime_cancel(pool, id) == result);
	fprintf(expected, "probe cancel %p %" PRId64 " %d\n", (void *)pool, id, result);
}

/* The manual clock makes deadlines and lateness exact. */
static void fire_task_probes(void)
{
	const struct chime_config config = { .max_workers = CHIME_ZERO,
					     .clock = CHIME_CLOCK_MANUAL };
	struct chime_pool *pool;
	chime_id late, queued, far;

	CHECK(chime_create(&config, &pool) == 0);
	CHECK(chime_advance(pool, 5000) == 0);
	late = chime_at(pool, 2000, work, NULL);
	queued = chime_submit(pool, work, NULL);
	far = chime_after(pool, CHIME_SEC, work, NULL);
	CHECK(chime_run(pool, 0, 0) == 2);

	expect("schedule", pool, late, 2000);
	expect("schedule", pool, queued, -1);
	expect("schedule", pool, far, 5000 + CHIME_SEC);
	expect("run", pool, late, 3000);
	expect("run", pool, queued, -1);
	expect("run_end", pool, late, RESULT);
	expect("run_end", pool, queued, RESULT);
	cancel(pool, far, 0);
	cancel(pool, late, -ENOENT);
	chime_destroy(pool);
}

static void fire_sleep_probes(void)
{
	const struct chime_config config = { .max_workers = 1 };
	struct chime_stats stats = { 0 };
	struct chime_pool *pool;

	CHECK(chime_create(&config, &pool) == 0);
	CHECK(chime_every(pool, 100 * CHIME_MS, work, NULL) > 0);
	while (!stats.wakeups) {
		chime_sleep(CHIME_MS);
		CHECK(chime_get_stats(pool, &stats) == 0);
	}
	fprintf(expected, "probe sleep %p\nprobe wake %p\n", (void *)pool, (void *)pool);
	chime_destroy(pool);
}

int main(void)
{
	expected = fopen("expected", "w");
	CHECK(expected);
	fire_task_probes();
	fire_sleep_probes();
	return fclose(expected);
}
