/* SPDX-License-Identifier: MIT */
/* chime_get_config() gives what was asked for or set since, and that makes the same pool again. */
#include <string.h>

#include "config.h"

#define NUMBERS(config)                                                                            \
	{                                                                                          \
		(config)->core_workers, (config)->max_workers, (config)->keep_alive,               \
			(config)->queue_capacity, (config)->max_tasks, (config)->block_timeout,    \
			(int64_t)(config)->stack_size, (config)->shards, (config)->flags,          \
			(config)->on_full, (config)->clock, (config)->stall_after                  \
	}

/* Without @exactly, a zero in @want stands for any default. */
static void compare(const struct chime_config *got, const struct chime_config *want, bool exactly)
{
	const int64_t gots[] = NUMBERS(got), wants[] = NUMBERS(want);

	for (size_t i = 0; i < COUNT_OF(gots); i++)
		require(gots[i] == wants[i] ||
				(!exactly &&
				 (!wants[i] || (wants[i] == CHIME_FOREVER && !gots[i]))),
			"setting %zu is %" PRId64 ", not %" PRId64, i, gots[i], wants[i]);
	require_equal(got->spin, want->spin > 0 ? want->spin : 0);
	require(got->slack == (want->slack > 0 ? want->slack : 0) ||
			got->clock == CHIME_CLOCK_MANUAL,
		"the slack differs");
	require(got->wake == want->wake && got->on_stall == want->on_stall && !got->reserved,
		"the rest differs");
	if (exactly)
		require(got->backend == want->backend && !strcmp(got->name, want->name),
			"the back end or the name differs");
}

static void change_on_full(struct chime_pool *pool, struct chime_config *want)
{
	uint32_t policy = (uint32_t)pick_number();
	int64_t timeout = pick_number();
	bool is_valid = policy <= CHIME_FULL_DROP_OLDEST &&
			(policy != CHIME_FULL_BLOCK || want->max_workers != CHIME_ZERO);

	require_equal(chime_set_on_full(pool, policy, timeout), is_valid ? 0 : -EINVAL);
	if (!is_valid)
		return;
	want->on_full = policy;
	want->block_timeout = timeout > 0 ? timeout : CHIME_ZERO;
}

static void change_keep_alive(struct chime_pool *pool, struct chime_config *want)
{
	int64_t keep_alive = pick_number();
	bool core_too = script_one_in(2);
	bool is_valid = keep_alive >= 0 && want->max_workers != CHIME_ZERO;

	require_equal(chime_set_keep_alive(pool, keep_alive, core_too), is_valid ? 0 : -EINVAL);
	if (!is_valid)
		return;
	want->keep_alive = keep_alive ? keep_alive : CHIME_ZERO;
	want->flags = (want->flags & ~CHIME_CORE_TIMEOUT) | (core_too ? CHIME_CORE_TIMEOUT : 0);
}

static void prestart(struct chime_pool *pool, const struct chime_config *config)
{
	int count = (int)pick_number(), got;

	if (count > FEW_WORKERS && config->core_workers > FEW_WORKERS)
		return;
	got = chime_prestart(pool, count);
	if (count < 0 || config->max_workers == CHIME_ZERO)
		require_equal(got, -EINVAL);
	else
		require(got < 0 ? got == -EAGAIN && config->stack_size
				: got <= count && (!got || got <= config->core_workers),
			"prestart gave %d", got);
}

static void make_again(const struct chime_config *config)
{
	struct chime_config again;
	struct chime_pool *pool;
	int err = chime_create(config, &pool);

	if (err) {
		require(config->stack_size && err != -EINVAL, "its own config got %d", err);
		return;
	}
	require_equal(chime_get_config(pool, &again), 0);
	compare(&again, config, true);
	require_equal(chime_destroy(pool), 0);
}

void try_settings(struct chime_pool *pool, const struct chime_config *asked)
{
	struct sized output = make_output();
	struct chime_config implied = *asked, want, got;

	if (!asked->core_workers && !asked->max_workers && !(asked->flags & CHIME_QUEUE_FIRST))
		implied.flags |= CHIME_GROW_ON_BLOCK;
	require_equal(chime_get_config(pool, &want), 0);
	compare(&want, &implied, false);
	require_equal(want.flags, implied.flags);
	require_equal(chime_get_config_sized(pool, (void *)output.bytes, output.size), 0);
	require(!memcmp(output.bytes, &want,
			output.size < sizeof(want) ? output.size : sizeof(want)),
		"a struct of another size got other settings");
	check_output(output, sizeof(want));
	change_on_full(pool, &want);
	change_keep_alive(pool, &want);
	prestart(pool, &want);
	require_equal(chime_get_config(pool, &got), 0);
	compare(&got, &want, true);
	make_again(&got);
}
