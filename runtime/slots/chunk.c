/* SPDX-License-Identifier: MIT */
/* A task's extras. See chunk.h. */
#include "slots/chunk.h"

void extra_init(struct extra *extra, const struct chime_task *task, uint32_t generation,
		uint32_t seed)
{
	/* First, so that a late extra_change_period() fails, or is overwritten. */
	extra_set(extra, generation, generation);
	extra_set(extra, period, task->period);
	extra_set(extra, slack, task->slack);
	extra_set(extra, jitter, task->jitter);
	extra_set(extra, flags, task->flags | seed << EXTRA_FLAG_BITS);
}

bool extra_change_period(struct extra *extra, uint32_t generation, int64_t period)
{
	struct extra from = { .period = extra_get(extra, period),
			      .generation = generation,
			      .flags = extra_get(extra, flags) };
	struct extra to = { .period = period, .generation = generation, .flags = from.flags };

	racy_point();
	return pair_cas(&extra->pair, from.pair, to.pair);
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
		deadline = add_jitter(deadline, jitter, extra_get(extra, flags) >> EXTRA_FLAG_BITS);
	return slack > 0 ? add_slack(deadline, slack) : deadline;
}
