/* SPDX-License-Identifier: MIT */
/* The random calls. Inside a callback none waits for another task, so none can deadlock. */
#include <stddef.h>

#include "torture.h"

/* An accepted job, or NULL. Mostly a recent one, which other threads are likely to pick too. */
static struct job *pick_job(void)
{
	int total = job_total();
	int reach = peek(this_round.storming) && one_in(4) ? total : RECENT_JOBS;
	int index = total - 1 - (int)below(reach);

	return index >= 0 && job_id(&this_round.jobs[index]) > 0 ? &this_round.jobs[index] : NULL;
}

/* ---- New jobs ------------------------------------------------------------ */

static void move_check_deadline(struct job *job);

static void move_schedule(void)
{
	static const enum kind kinds[] = { QUEUED,   QUEUED,   QUEUED,	 ONE_SHOT, ONE_SHOT,
					   ONE_SHOT, PERIODIC, REUSABLE, RETRYING };
	struct job *job = job_new(PICK(kinds));

	if (job && job_schedule(job) > 0 && one_in(8))
		move_check_deadline(job);
}

static void move_wait(struct job *job, int64_t timeout)
{
	int result;
	int end = chime_wait(this_round.pool, job_id(job), timeout, &result);

	if (end > 0) {
		job_seal(job);
		job_check_end(job, end, result);
	} else if (end == -ENOENT) {
		check(!(job->spec.flags & CHIME_KEEP) || peek(job->released), job);
	} else {
		check(end == -ETIMEDOUT && timeout != CHIME_FOREVER, job);
	}
}

static void move_call_and_wait(void)
{
	struct job *job = job_new(QUEUED);

	if (!job)
		return;
	job->spec.flags |= CHIME_KEEP;
	if (job_schedule(job) > 0)
		move_wait(job, CHIME_FOREVER);
}

static void move_stop_sleeper(void)
{
	struct job *job = job_new(SLEEPER);

	if (!job || job_schedule(job) < 0)
		return;
	dawdle();
	move_cancel(job, true);
}

/* ---- Jobs that exist ----------------------------------------------------- */

void move_cancel(struct job *job, bool sync)
{
	struct chime_pool *pool = this_round.pool;
	int got;

	poke(job->cancel_asked, true);
	got = sync ? chime_cancel_sync(pool, job_id(job)) : chime_cancel(pool, job_id(job));
	if (got == -EBUSY && !sync) {
		/* A run may have been claimed, and not yet have counted itself. */
		int limit = peek(job->runs) + 1;

		poke(job->max_runs, limit < job->planned ? limit : job->planned);
		return;
	}
	check(got == 0 || got == -ENOENT || (sync && got == 1), job);
	job_seal(job);
	if (got == 0) {
		check_equal(bump(job->cancels), 0, job);
		check(job->plain_runs < job->planned, job);
		if (job->spec.done_on)
			home_note_cancel(job);
		else
			check(!job->spec.done || job->plain_end == CHIME_CANCELLED, job);
	}
}

static void move_cancel_any(struct job *job)
{
	move_cancel(job, !nesting && one_in(2));
}

static void check_reset_refused(const struct job *job, int err)
{
	if (err == -ESHUTDOWN)
		check(peek(this_round.shut), job);
	else if (err == -EBUSY)
		check_equal(job->kind, ONE_SHOT, job);
	else if (err != -ENOENT || job->kind == ONE_SHOT)
		check_equal(err, -ENOENT, job);
	else
		check(peek(job->runs) == job->planned || peek(job->cancel_asked) ||
			      peek(this_round.shut),
		      job);
}

static void reset_job(struct job *job, int64_t delay)
{
	struct chime_pool *pool = this_round.pool;
	int64_t deadline = true_now() + (delay < FAR_OFF ? delay : FAR_OFF);
	uint64_t bound = peek(job->bound);
	int runs = peek(job->runs);
	int err;

	if (delay == CHIME_FOREVER)
		poke(job->parked, true);
	job_lift_bound(job);
	if (delay != CHIME_FOREVER && one_in(2))
		err = chime_reset_at(pool, job_id(job), deadline);
	else
		err = chime_reset(pool, job_id(job), delay);
	if (err) {
		poke(job->bound, bound);
		check_reset_refused(job, err);
		return;
	}
	bump(job->resets);
	poke(job->far, delay >= FAR_OFF);
	if (job->kind == REUSABLE)
		poke(job->runs_owed, runs + 1);
	/* Of a task that repeats, one more run may have been claimed before the reset. */
	job_set_bound(job, deadline, job->kind == ONE_SHOT ? 1 : peek(job->runs) + 2);
}

/* Of its next run, or -1 if the job is not pending after exactly @runs. */
static int64_t pending_deadline(const struct job *job, int runs)
{
	struct chime_status status;

	if (chime_query(this_round.pool, job_id(job), &status) || status.state != CHIME_PENDING)
		return -1;
	return status.runs == (uint64_t)runs ? status.deadline : -1;
}

static void expedite_job(struct job *job, int64_t delay)
{
	int runs = peek(job->runs);
	int64_t before = pending_deadline(job, runs), deadline = true_now() + delay;
	uint64_t bound = peek(job->bound);
	int err;

	job_lift_bound(job);
	err = chime_expedite(this_round.pool, job_id(job), delay);
	if (err) {
		poke(job->bound, bound);
		check_reset_refused(job, err);
		return;
	}
	check(before < 0 || pending_deadline(job, runs) <= before, job);
	if (delay < FAR_OFF)
		poke(job->far, false);
	if (job->kind == REUSABLE) {
		bump(job->resets);
		poke(job->runs_owed, runs + 1);
	}
	if (job->kind == ONE_SHOT)
		job_lower_bound(job, bound, deadline);
}

/* One thread at a time may reset a job, or no one could say which deadline holds. */
static bool trylock_deadline(struct job *job)
{
	return !atomic_exchange_explicit(&job->resetting, true, memory_order_acquire);
}

static void unlock_deadline(struct job *job)
{
	atomic_store_explicit(&job->resetting, false, memory_order_release);
}

static void move_deadline(struct job *job, void (*move)(struct job *, int64_t), int64_t delay)
{
	if (job->kind != ONE_SHOT && job->kind != PERIODIC && job->kind != REUSABLE)
		return;
	/* From its own last run, that would be a retry. */
	if (job_is_inside_here(job) && peek(job->runs) == job->planned)
		return;
	if (!trylock_deadline(job))
		return;
	move(job, delay);
	unlock_deadline(job);
}

void move_reset(struct job *job, int64_t delay)
{
	move_deadline(job, reset_job, delay);
}

/* A far delay must leave a near one-shot timer where it is, or a quiet spell hangs. */
static void move_expedite(struct job *job)
{
	bool far = job->kind == ONE_SHOT && one_in(4);

	move_deadline(job, expedite_job, far ? FAR_OFF : below(this_round.near));
}

/* A call that reached the slot's next task would make that one early, or run it again. */
static void move_set_period(struct job *job)
{
	int64_t period = one_in(2) ? 1 : 1 + below(this_round.near);
	int64_t least = peek(job->least_period);
	bool sealed = peek(job->sealed);
	int err;

	while (period < least &&
	       !atomic_compare_exchange_weak_explicit(&job->least_period, &least, period,
						      memory_order_relaxed, memory_order_relaxed))
		continue;
	poke(job->period_changed, job->kind == PERIODIC);
	err = chime_set_period(this_round.pool, job_id(job), period);
	if (sealed)
		check_equal(err, -ENOENT, job);
	else if (job->kind != PERIODIC)
		check(err == -EINVAL || err == -ENOENT, job);
	else if (err)
		check_reset_refused(job, err);
}

static void move_reset_any(struct job *job)
{
	static const int64_t far[] = { FAR_OFF, CHIME_FOREVER };

	move_reset(job, !nesting && one_in(4) ? PICK(far) : below(this_round.near));
}

static void move_query(struct job *job)
{
	bool sealed = peek(job->sealed);
	struct chime_status status;
	int err = chime_query(this_round.pool, job_id(job), &status);

	if (one_in(16))
		inside_look(job_id(job));
	if (err) {
		check_equal(err, -ENOENT, job);
		check(!(job->spec.flags & CHIME_KEEP) || peek(job->released), job);
		return;
	}
	check(status.state >= (sealed ? CHIME_COMPLETED : CHIME_PENDING), job);
	check(status.state <= CHIME_DROPPED && status.runs <= (uint64_t)job->planned, job);
}

/* A one-shot timer that is pending after @next was read, and was not reset, was so all along. */
static void check_deadline(struct job *job, int64_t next)
{
	struct chime_status status;

	if (chime_query(this_round.pool, job_id(job), &status) || status.state != CHIME_PENDING)
		return;
	if (next > status.deadline)
		fail(job, "chime_next_deadline() is %" PRId64 ", and it is due at %" PRId64, next,
		     status.deadline);
	/* A sleeper's slack mostly hides a deadline that is too early. With no delay it may be. */
	if (job->spec.delay || peek(job->resets))
		job_check_not_early(job, 1, status.deadline);
}

static void move_check_deadline(struct job *job)
{
	if (job->kind != ONE_SHOT || !trylock_deadline(job))
		return;
	check_deadline(job, chime_next_deadline(this_round.pool));
	unlock_deadline(job);
}

static void move_collect(struct job *job)
{
	int err;

	if (!nesting)
		move_wait(job, one_in(8) ? below(this_round.near) : 0);
	poke(job->released, true);
	err = chime_release(this_round.pool, job_id(job));
	check(err == -ENOENT || (!err && (job->spec.flags & CHIME_KEEP)), job);
}

/* ---- The pool ------------------------------------------------------------ */

static void move_stats(void)
{
	struct chime_stats old;
	struct chime_stats new;

	check_equal(chime_get_stats(this_round.pool, &old), 0, NULL);
	check(chime_next_deadline(this_round.pool) >= 0, NULL);
	check_equal(chime_get_stats(this_round.pool, &new), 0, NULL);
	check(new.phase >= old.phase &&new.accepted >= old.accepted &&new.runs >= old.runs, NULL);
	check(new.completed >= old.completed &&new.failed >= old.failed, NULL);
	check(new.cancelled >= old.cancelled &&new.dropped >= old.dropped, NULL);
	check(new.pending <= MAX_JOBS &&new.queued <= MAX_JOBS &&new.running <= MAX_JOBS, NULL);
	check(new.workers <= MAX_WORKERS &&new.peak_workers <= MAX_WORKERS, NULL);
}

static void move_tune(void)
{
	int max = 1 + (int)below(MAX_WORKERS);
	int err;

	if (!has_workers() || !peek(this_round.storming) || !this_round.resizes)
		return;
	if (one_in(2))
		err = chime_resize(this_round.pool, (int)below(max + 1), max);
	else
		err = chime_set_keep_alive(this_round.pool,
					   one_in(2) ? FAR_OFF : 1 + below(CHIME_MS), one_in(2));
	check_equal(err, 0, NULL);
}

static void move_advance(void)
{
	if (clock_is_manual())
		check_equal(chime_advance(this_round.pool, below(this_round.near)), 0, NULL);
}

void move_shutdown(void)
{
	unsigned int flags = below((CHIME_DROP_DELAYED | CHIME_KEEP_PERIODIC) + 1);

	poke(this_round.shut, true);
	if (one_in(3)) {
		poke(this_round.stopping, true);
		check(chime_shutdown_now(this_round.pool, one_in(2) ? on_take_back : NULL,
					 &this_round) >= 0,
		      NULL);
		return;
	}
	if (flags & CHIME_DROP_DELAYED)
		poke(this_round.dropping_delayed, true);
	if (!(flags & CHIME_KEEP_PERIODIC))
		poke(this_round.dropping_periodic, true);
	check_equal(chime_shutdown(this_round.pool, flags), 0, NULL);
}

static void *move_on_new_thread(void *unused)
{
	make_move();
	return unused;
}

static void move_elsewhere(void)
{
	join(spawn(move_on_new_thread, NULL));
}

/* ---- Choosing ------------------------------------------------------------ */

static bool is_time_to_shut_down(void)
{
	return peek(this_round.closing) && (this_round.shuts_again || !peek(this_round.shut)) &&
	       one_in(this_round.is_brief ? 40 : 300);
}

void make_move(void)
{
	static void (*const on_job[])(struct job *) = {
		move_reset_any,	 move_reset_any,  move_reset_any, move_cancel_any,
		move_cancel_any, move_query,	  move_collect,	  move_check_deadline,
		move_expedite,	 move_set_period,
	};
	static void (*const waiting[])(void) = {
		move_call_and_wait, move_stop_sleeper, move_advance, move_advance, move_elsewhere,
	};
	struct job *job = pick_job();

	if (is_time_to_shut_down())
		move_shutdown();
	else if (peek(this_round.closing) && one_in(this_round.is_brief ? 80 : 600))
		home_end();
	else if (one_in(40))
		(one_in(2) ? move_stats : move_tune)();
	else if (one_in(100))
		forks_briefly();
	else if (!nesting && one_in(20))
		PICK(waiting)();
	else if (!nesting && one_in(16))
		churn_once();
	else if (job && one_in(2))
		PICK(on_job)(job);
	else
		move_schedule();
}
