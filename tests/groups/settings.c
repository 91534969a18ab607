/* SPDX-License-Identifier: MIT */
/* Reading and changing a pool's settings. */
#include "groups.h"
#include "support/process.h"

#include <string.h>

SUITE(settings);

/* Asserts that a pool made from the settings of @pool has the same, and finishes both. */
static void assert_round_trip(struct chime_pool *pool)
{
	struct chime_config first = config_of(pool), second;
	struct chime_pool *copy = make_pool(&first);

	second = config_of(copy);
	ASSERT_EQ(strcmp(first.name ? first.name : "", second.name ? second.name : ""), 0);
	second.name = first.name;
	ASSERT_EQ(memcmp(&first, &second, sizeof(first)), 0);
	finish_groups(copy);
	finish_groups(pool);
}

Test(settings, get_config_gives_what_was_set)
{
	char name[] = "disk";
	struct tally tally = { 0 };
	struct chime_config set = {
		.name = name,
		.core_workers = 2,
		.max_workers = 5,
		.keep_alive = HOUR,
		.queue_capacity = 7,
		.max_tasks = 100,
		.block_timeout = CHIME_SEC,
		.stack_size = 1 << 20,
		.shards = 4,
		.flags = CHIME_QUEUE_FIRST | CHIME_MEASURE,
		.on_full = CHIME_FULL_BLOCK,
		.clock = CHIME_CLOCK_BOOTTIME,
		.backend = CHIME_BACKEND_FUTEX,
		TALLIED(&tally),
		.slack = CHIME_MS,
		.stall_after = HOUR,
	};
	struct chime_pool *pool = make_pool(&set);
	const struct chime_config got = config_of(pool);

	name[0] = 'r';
	ASSERT_EQ(strcmp(got.name, "disk"), 0);
	set.name = got.name;
	ASSERT_EQ(memcmp(&set, &got, sizeof(got)), 0);
	ASSERT_EQ(chime_get_config(pool, NULL), -EINVAL);
	ASSERT_EQ(chime_get_config(NULL, &set), -EINVAL);
	assert_round_trip(pool);
}

Test(settings, get_config_follows_changes_and_writes_zero_as_chime_zero)
{
	struct chime_pool *pool = POOL(.max_workers = 1, .queue_capacity = CHIME_ZERO);
	struct chime_config got = config_of(pool);

	ASSERT_EQ(got.core_workers, 1);
	ASSERT_EQ(got.keep_alive, 60 * CHIME_SEC);
	ASSERT_EQ(got.stall_after, CHIME_SEC);
	ASSERT_EQ(chime_resize(pool, 0, 3), 0);
	ASSERT_EQ(chime_set_keep_alive(pool, 0, true), 0);
	ASSERT_EQ(chime_set_on_full(pool, CHIME_FULL_BLOCK, 0), 0);
	got = config_of(pool);
	ASSERT_EQ(got.core_workers, CHIME_ZERO);
	ASSERT_EQ(got.max_workers, 3);
	ASSERT_EQ(got.keep_alive, CHIME_ZERO);
	ASSERT_EQ(got.queue_capacity, CHIME_ZERO);
	ASSERT_EQ(got.block_timeout, CHIME_ZERO);
	ASSERT_EQ(got.on_full, CHIME_FULL_BLOCK);
	ASSERT_EQ(got.flags, CHIME_CORE_TIMEOUT);
	assert_round_trip(pool);
	assert_round_trip(make_pool(NULL));
	assert_round_trip(POOL(.spin = CHIME_US));
	assert_round_trip(MANUAL_POOL(.slack = CHIME_MS));
}

Test(settings, outputs_of_other_sizes)
{
	struct chime_pool *pool = bare_pool();
	struct chime_config configs[2];
	struct chime_stats stats;

	memset(configs, 0xff, sizeof(configs));
	ASSERT_EQ(chime_get_config_sized(pool, configs, offsetof(struct chime_config, slack)), 0);
	ASSERT_EQ(configs[0].clock, CHIME_CLOCK_MANUAL);
	ASSERT_EQ(configs[0].slack, -1);
	ASSERT_EQ(chime_get_config_sized(pool, configs, sizeof(configs)), 0);
	ASSERT_EQ(configs[1].slack, 0);
	memset(&stats, 0xff, sizeof(stats));
	ASSERT_EQ(chime_get_stats_sized(pool, &stats, offsetof(struct chime_stats, groups)), 0);
	ASSERT_EQ(stats.groups, UINT64_MAX);
	finish_groups(pool);
}

Test(settings, set_on_full_changes_the_calls_after_it)
{
	struct chime_pool *pool = POOL(.max_workers = 1, .queue_capacity = 1), *loop = bare_pool();
	struct gate gate = { 0 };
	struct record oldest = { 0 }, newest = { 0 }, here = { 0 };
	struct call blocked = CALL(CALL_SCHEDULE, .pool = pool, .task = { .run = do_nothing });
	int64_t start;

	occupy_workers(pool, &gate, 1);
	SCHEDULE(pool, RECORDED(&oldest));
	ASSERT_EQ(chime_set_on_full(pool, CHIME_FULL_DROP_NEW, 0), 0);
	SCHEDULE(pool, RECORDED(&newest));
	ASSERT_ENDED(&newest, CHIME_DROPPED, 0);
	ASSERT_EQ(chime_set_on_full(pool, CHIME_FULL_DROP_OLDEST, 0), 0);
	SCHEDULE(pool, .run = do_nothing);
	ASSERT_ENDED(&oldest, CHIME_DROPPED, 0);
	ASSERT_EQ(chime_set_on_full(pool, CHIME_FULL_RUN_HERE, 0), 0);
	SCHEDULE(pool, RECORDED(&here));
	ASSERT_ENDED(&here, CHIME_COMPLETED, 1);
	for (int64_t timeout = -CHIME_MS; timeout <= CHIME_MS; timeout += CHIME_MS) {
		ASSERT_EQ(chime_set_on_full(pool, CHIME_FULL_BLOCK, timeout), 0);
		start = real_now();
		ASSERT_EQ(TRY_SCHEDULE(pool, .run = do_nothing), -EAGAIN);
		ASSERT_THAT(real_now() - start, >=, timeout);
	}
	ASSERT_EQ(chime_set_on_full(pool, CHIME_FULL_BLOCK, CHIME_FOREVER), 0);
	start_blocked_call(&blocked);
	ASSERT_EQ(chime_set_on_full(pool, CHIME_FULL_REJECT, 0), 0);
	ASSERT_EQ(TRY_SCHEDULE(pool, .run = do_nothing), -EAGAIN);
	gate_open(&gate);
	accepted(finish_call(&blocked));

	ASSERT_EQ(chime_set_on_full(pool, CHIME_FULL_DROP_OLDEST + 1, 0), -EINVAL);
	ASSERT_EQ(chime_set_on_full(NULL, CHIME_FULL_REJECT, 0), -EINVAL);
	ASSERT_EQ(chime_set_on_full(loop, CHIME_FULL_BLOCK, 0), -EINVAL);
	ASSERT_EQ(chime_set_on_full(loop, CHIME_FULL_DROP_NEW, 0), 0);
	finish_groups(pool);
	finish_groups(loop);
}

Test(settings, prestart_starts_core_workers_only)
{
	struct tally tally = { 0 };
	struct chime_pool *pool = POOL(.core_workers = 3, .max_workers = 8, TALLIED(&tally));
	struct chime_pool *loop = bare_pool();

	ASSERT_EQ(chime_prestart(pool, 0), 0);
	ASSERT_EQ(chime_prestart(pool, 1), 1);
	ASSERT_EQ(stats_of(pool).workers, 1);
	ASSERT_EQ(chime_prestart(pool, INT32_MAX), 2);
	ASSERT_EQ(chime_prestart(pool, 1), 0);
	EVENTUALLY(tally.starts == 3);
	ASSERT_EQ(result_of_task(pool, do_nothing, NULL), 0);
	ASSERT_EQ(chime_prestart(pool, -1), -EINVAL);
	ASSERT_EQ(chime_prestart(NULL, 1), -EINVAL);
	ASSERT_EQ(chime_prestart(loop, 1), -EINVAL);
	ASSERT_EQ(chime_shutdown(pool, 0), 0);
	ASSERT_EQ(chime_prestart(pool, 1), -ESHUTDOWN);
	finish_groups(pool);
	finish_groups(loop);
}

Test(settings, with_a_keep_alive_of_zero_idle_workers_retire)
{
	struct chime_pool *pool = POOL(.core_workers = 1, .max_workers = 3, .keep_alive = HOUR);
	struct gate gate = { 0 };

	occupy_workers(pool, &gate, 3);
	gate_open(&gate);
	await_rest(pool);
	ASSERT_EQ(chime_set_keep_alive(pool, 0, false), 0);
	EVENTUALLY(stats_of(pool).workers == 1);
	ASSERT_EQ(chime_set_keep_alive(pool, 0, true), 0);
	for (int i = 0; i < 20; i++) {
		EVENTUALLY(stats_of(pool).workers == 0);
		ASSERT_EQ(result_of_task(pool, do_nothing, NULL), 0);
	}
	finish_groups(pool);
}
