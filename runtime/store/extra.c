/* SPDX-License-Identifier: MIT */
#include "store/extra.h"

void extra_init(struct extra *extra, const struct chime_task *task, uint32_t seed)
{
	extra_set(extra, period, task->period);
	extra_set(extra, slack, task->slack);
	extra_set(extra, jitter, task->jitter);
	extra_set(extra, seed, seed);
	extra_set(extra, flags, task->flags);
	extra_set(extra, runs, 0);
	extra_set(extra, result, 0);
}

/* Every bit of the result depends on every bit of @x. */
static uint64_t scramble(uint64_t x)
{
	for (int round = 0; round < 3; round++)
		x = (x ^ x >> 32) * UINT64_C(0x9e3779b97f4a7c15);
	return x ^ x >> 32;
}

static int64_t add_jitter(int64_t deadline, int64_t jitter, uint32_t seed)
{
	uint64_t draw = scramble(scramble(seed + UINT64_C(1)) + (uint64_t)deadline);

	return time_add(deadline, (int64_t)(draw % ((uint64_t)jitter + 1)));
}

/* Rounds up to a power of two, so that timers with different slacks meet as well. */
static int64_t add_slack(int64_t deadline, int64_t slack)
{
	uint64_t step = BIT(highest_bit((uint64_t)slack));

	return time_add(deadline, (int64_t)(-(uint64_t)deadline & (step - 1)));
}

int64_t extra_due(struct extra *extra, int64_t deadline)
{
	int64_t jitter = extra_get(extra, jitter), slack = extra_get(extra, slack);

	if (jitter)
		deadline = add_jitter(deadline, jitter, extra_get(extra, seed));
	return slack > 0 ? add_slack(deadline, slack) : deadline;
}
