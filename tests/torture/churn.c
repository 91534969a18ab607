/* SPDX-License-Identifier: MIT */
/*
 * A server's timeouts: a thread cancels one and arms the next, which takes the slot from its cache.
 * A shutdown revokes cached slots, and so does a last worker that wants to retire. These race both.
 */
#include "torture.h"

#define TURNS 40

/* Returns NULL if it was refused, or the round has had its fill. */
static struct job *arm_timeout(int64_t delay)
{
	struct job *job = job_new(ONE_SHOT);

	if (!job)
		return NULL;
	job->spec = (struct chime_task){ .run = on_run,
					 .arg = job,
					 .done = one_in(3) ? on_done : NULL,
					 .delay = delay,
					 .flags = CHIME_TIMER };
	return job_schedule(job) > 0 ? job : NULL;
}

static void arm_and_cancel(void)
{
	struct job *open[4];

	for (int64_t left = 1 + below(4); left > 0; left--) {
		int count = 0;

		for (int64_t more = one_in(4) ? 4 : 1; more > 0; more--) {
			open[count] = arm_timeout(one_in(4) ? below(this_round.near) : FAR_OFF);
			count += open[count] != NULL;
		}
		if (one_in(4))
			dawdle();
		while (count > 0)
			move_cancel(open[--count], false);
	}
}

void churn_once(void)
{
	arm_and_cancel();
	arm_timeout(below(this_round.near));
}

/* With no other calls, which could make up for a worker that wrongly left, or wrongly stayed. */
void *churn_against_retirement(void *unused)
{
	for (int turn = 0; turn < TURNS; turn++) {
		int first = job_total();

		arm_and_cancel();
		if (one_in(8))
			quiet_await_retirement();
		else if (one_in(2))
			dawdle();
		arm_timeout(below(this_round.near));
		quiet_settle(first);
	}
	return unused;
}

/* The thread's last call may be a cancel, which then must not keep the pool from terminating. */
void *churn_against_shutdown(void *unused)
{
	for (int turn = 0; turn < TURNS && !peek(this_round.shut); turn++) {
		if (one_in(TURNS))
			move_shutdown();
		else if (one_in(8))
			churn_once();
		else
			arm_and_cancel();
	}
	return unused;
}
