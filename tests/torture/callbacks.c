/* SPDX-License-Identifier: MIT */
/* What the pool calls: the jobs' own callbacks, and the hooks. */
#include "torture.h"

#define MAX_NESTING 3

/* Its address also names the thread. */
_Thread_local int nesting;

bool job_is_inside_here(const struct job *job)
{
	return peek(job->inside) == &nesting;
}

static void enter(struct job *job, chime_id id)
{
	chime_id known = atomic_exchange_explicit(&job->own_id, id, memory_order_relaxed);

	if (atomic_exchange_explicit(&job->inside, &nesting, memory_order_relaxed))
		fail(job, "two of its callbacks overlap");
	check(!peek(job->sealed) && !peek(job->dones), job);
	check(!known || known == id, job);
	nesting++;
}

static void leave(struct job *job)
{
	nesting--;
	check(!peek(job->sealed), job);
	poke(job->inside, NULL);
}

static void misbehave(void)
{
	if (one_in(8))
		dawdle();
	if (nesting <= MAX_NESTING && peek(this_round.storming) && one_in(6))
		make_move();
}

/* ---- Runs ---------------------------------------------------------------- */

static int retry(struct job *job, int run)
{
	int64_t delay = below(this_round.near);
	int err;

	job_set_bound(job, true_now() + delay, run + 1);
	err = chime_reset(this_round.pool, chime_self(), delay);
	if (err == -ENOENT)
		check(peek(job->cancel_asked) || peek(this_round.stopping), job);
	else if (err)
		check(err == -ESHUTDOWN && peek(this_round.shut), job);
	return -EAGAIN;
}

static int last_run(struct job *job)
{
	if (job->kind == SLEEPER)
		check_equal(chime_sleep(CHIME_FOREVER), -ECANCELED, job);
	if (job->kind == MEETER) {
		atomic_fetch_sub_explicit(&this_round.meeting, 1, memory_order_relaxed);
		while (peek(this_round.meeting) > 0)
			nap(50 * CHIME_US);
	}
	if (job->fails)
		return -EIO;
	if (job->kind == PERIODIC || job->kind == REUSABLE) {
		poke(job->cancel_asked, true);
		check_equal(chime_cancel(this_round.pool, chime_self()), -EBUSY, job);
	}
	return job->planned;
}

int on_run(void *arg)
{
	int64_t now = true_now();
	struct job *job = arg;
	int result = 0;
	int run;

	enter(job, chime_self());
	poke(job->last_start, now);
	run = bump(job->runs) + 1;
	check_equal(++job->plain_runs, run, job);
	check(run <= peek(job->max_runs), job);
	job_check_not_early(job, run, now);
	check(!peek(job->overtaken), job);
	for (int i = 0; i < 2; i++)
		if (job->ahead[i])
			poke(job->ahead[i]->overtaken, true);
	if (chime_stop_requested())
		check(peek(job->cancel_asked) || peek(this_round.stopping), job);

	misbehave();
	if (run == job->planned)
		result = last_run(job);
	else if (job->kind == RETRYING)
		result = retry(job, run);
	job->plain_result = result;
	leave(job);
	return result;
}

/* ---- Ends ---------------------------------------------------------------- */

void on_done(void *arg, chime_id id, enum chime_state end, int result)
{
	struct job *job = arg;

	enter(job, id);
	job_check_end(job, end, result);
	misbehave();
	job->plain_end = end;
	bump(job->dones);
	leave(job);
}

void on_take_back(void *context, const struct chime_task *spec)
{
	struct job *job = spec->arg;

	check(context == &this_round && spec->run == on_run && spec->done == job->spec.done, job);
	check(spec->period == job->spec.period || peek(job->period_changed), job);
	check(spec->priority == job->spec.priority && !spec->done_on, job);
	on_done(job, peek(job->own_id), CHIME_DROPPED, job->plain_result);
	if (job->spec.done_on)
		home_note_taken_back();
}

/* ---- Hooks --------------------------------------------------------------- */

static void on_decorate(void *context, chime_id id, struct chime_task *spec)
{
	struct round *round = context;

	enter(spec->arg, id);
	bump(round->decorated);
	misbehave();
	leave(spec->arg);
}

static void on_before_run(void *context, chime_id id, void *arg)
{
	struct round *round = context;

	enter(arg, id);
	bump(round->before);
	leave(arg);
}

static void on_after_run(void *context, chime_id id, void *arg, int result)
{
	struct round *round = context;
	struct job *job = arg;

	enter(job, id);
	check_equal(result, job->plain_result, job);
	bump(round->after);
	if (one_in(8))
		dawdle();
	leave(job);
}

static void on_worker_start(void *context)
{
	struct round *round = context;

	bump(round->worker_starts);
	dawdle();
}

static void on_worker_stop(void *context)
{
	struct round *round = context;

	dawdle();
	bump(round->worker_stops);
}

static void on_terminated(void *context)
{
	struct round *round = context;

	check(peek(round->shut), NULL);
	dawdle();
	check_equal(bump(round->terminations), 0, NULL);
}

/* Most pools have none, as the library takes other paths without them. */
void hooks_pick(struct chime_config *config)
{
	config->context = &this_round;
	if (one_in(4))
		config->decorate = on_decorate;
	if (one_in(4)) {
		config->before_run = on_before_run;
		config->after_run = on_after_run;
	}
	if (one_in(3)) {
		config->worker_start = on_worker_start;
		config->worker_stop = on_worker_stop;
	}
	if (one_in(2))
		config->terminated = on_terminated;
}
