/* SPDX-License-Identifier: MIT */
/*
 * Quiet spells. In a storm the next call makes up for a lost wake-up. Here there is no next call
 * until what is due has run, so a lost wake-up is a hang.
 */
#include "torture.h"

#define EAGER_LOOKS 3000

/* Whether nothing more is owed to @job for now. */
static bool is_settled(const struct job *job)
{
	chime_id id = job_id(job);
	int runs = peek(job->runs);

	if (id <= 0 || peek(job->dones))
		return id != 0;
	if (peek(job->cancel_asked) || runs == job->planned)
		return !job->spec.done;
	if (!job->spec.done && job_may_be_dropped(job))
		return true;
	return peek(job->far) || runs >= peek(job->runs_owed);
}

/* Spins at first, so that the next call meets the worker on its way to sleep. */
static void await_job(const struct job *job)
{
	watchdog_awaiting(job);
	for (int looks = 0; !is_settled(job); looks++) {
		if (clock_is_manual() && job_id(job) && job->kind != QUEUED && job->kind != MEETER)
			check_equal(chime_advance(this_round.pool, this_round.near * (1 + looks)),
				    0, job);
		else if (looks > EAGER_LOOKS)
			nap(20 * CHIME_US);
	}
	watchdog_awaiting(NULL);
}

void quiet_settle(int first)
{
	for (int i = first > 0 ? first : 0; i < job_total(); i++)
		await_job(&this_round.jobs[i]);
}

void quiet_probe(void)
{
	int first = job_total() - RECENT_JOBS;

	for (int64_t moves = 1 + below(3); moves > 0; moves--) {
		if (one_in(2))
			dawdle();
		make_move();
	}
	quiet_settle(first);
}

/* For a pool with nothing far off, whose workers all may retire. */
void quiet_await_retirement(void)
{
	struct chime_stats stats;

	do {
		nap(50 * CHIME_US);
		check_equal(chime_get_stats(this_round.pool, &stats), 0, NULL);
	} while (stats.workers);
}

/* Whether a queued task is sure to get a worker of its own. */
static bool queue_adds_workers(void)
{
	return !this_round.config.queue_capacity && !(this_round.config.flags & CHIME_QUEUE_FIRST);
}

/* As many tasks as there can be threads to run them, of which none returns until all have begun. */
void quiet_meet(void)
{
	int count = has_workers() ? this_round.config.max_workers : runners_blocking();
	int first = job_total();
	/* Each worker above the core would cost two of the monitor's ticks. */
	int core = this_round.config.flags & CHIME_GROW_ON_BLOCK ? count - one_in(8)
								 : (int)below(count + 1);

	if (has_workers())
		check_equal(chime_resize(this_round.pool, core, count), 0, NULL);
	/* A worker that is going through a backlog takes its tasks in another way. */
	if (queue_adds_workers() && one_in(2))
		crowd_backlog((int)below(200));
	poke(this_round.meeting, count);
	for (int i = 0; i < count; i++) {
		struct job *job = job_new(MEETER);

		if (job && queue_adds_workers() && one_in(2))
			job->spec.flags &= ~CHIME_TIMER;
		else if (job && !clock_is_manual() && one_in(2))
			job->spec.delay = below(this_round.near);
		if (job)
			job->spec.done = on_done;
		if (!job || job_schedule(job) < 0)
			atomic_fetch_sub_explicit(&this_round.meeting, 1, memory_order_relaxed);
		if (one_in(2))
			dawdle();
	}
	quiet_settle(first);
}
