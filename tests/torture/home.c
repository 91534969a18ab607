/* SPDX-License-Identifier: MIT */
/*
 * A second pool, which jobs name as their .done_on. It is drained, stopped or destroyed before the
 * round's pool, after it, or in the midst of its last storm. Its own thread destroys it as soon as
 * it may, and frees its context, so that the sanitizers see whatever comes late.
 */
#include <stdlib.h>

#include "torture.h"

#define CLOSED (1 << 30)

enum style {
	BLOCKING,
	POLLING,
	WOKEN,
	ONE_WORKER,
	TWO_WORKERS,
	STYLES,
};

/* [main] set before the storms   [any] any thread */
static struct home {
	bool exists;	   /* [main] */
	enum style style;  /* [main] */
	pthread_t thread;  /* [main] */
	struct loop *loop; /* [main] the pool's context */

	atomic_int users;		  /* [any] calls that may name the pool, and CLOSED */
	atomic_bool ending;		  /* [any] a thread has been chosen to end it */
	atomic_bool shut, stopping;	  /* [any] set before the call */
	atomic_bool destroyed;		  /* [any] set after the call */
	atomic_int promised, kept, turns; /* [any] tasks accepted; settled; called on its threads */
} home;

static _Thread_local bool is_at_home;

/* ---- What it calls ------------------------------------------------------- */

/* Makes no move, as the round's pool may be gone. */
static void on_done_at_home(void *arg, chime_id id, enum chime_state end, int result)
{
	struct job *job = arg;

	check(is_at_home || peek(home.stopping), job);
	check(!peek(job->inside) && (!peek(job->own_id) || peek(job->own_id) == id), job);
	poke(job->own_id, id);
	job_check_end(job, end, result);
	if (one_in(8))
		dawdle();
	job->plain_end = end;
	job->turn_at_home = bump(home.turns) + 1;
	check_equal(bump(job->dones), 0, job);
	bump(home.kept);
}

static void on_wake(void *context)
{
	check(!peek(home.destroyed), NULL);
	loop_wake(context);
	if (one_in(4))
		dawdle();
	check(!peek(home.destroyed), NULL);
}

static void on_worker_start(void *context)
{
	(void)context;
	is_at_home = true;
}

static void on_terminated(void *context)
{
	int promised = peek(home.promised);

	(void)context;
	check(peek(home.stopping) || peek(home.kept) >= promised, NULL);
	dawdle();
	check(!peek(home.destroyed), NULL);
}

static int quit(void *loop)
{
	poke(((struct loop *)loop)->quit, true);
	return 0;
}

/* ---- Its life ------------------------------------------------------------ */

static bool add_user(void)
{
	int users = peek(home.users);

	while (!(users & CLOSED))
		if (atomic_compare_exchange_weak_explicit(&home.users, &users, users + 1,
							  memory_order_relaxed,
							  memory_order_relaxed))
			return true;
	return false;
}

static void remove_user(void)
{
	/* Pairs with await_users(). */
	atomic_fetch_sub_explicit(&home.users, 1, memory_order_release);
}

static void await_users(void)
{
	atomic_fetch_or_explicit(&home.users, CLOSED, memory_order_relaxed);
	while (atomic_load_explicit(&home.users, memory_order_acquire) != CLOSED)
		nap(20 * CHIME_US);
}

static void *live(void *arg)
{
	static void *(*const serve[])(void *) = { [BLOCKING] = loop_serve_blocking,
						  [POLLING] = loop_serve_polling,
						  [WOKEN] = loop_serve_woken };
	struct loop *loop = arg;

	is_at_home = home.style < ONE_WORKER;
	if (is_at_home)
		serve[home.style](loop);
	else
		check_equal(chime_await_termination(loop->pool, CHIME_FOREVER), 0, NULL);
	await_users();
	if (peek(loop->quit))
		poke(home.stopping, true);
	check_equal(chime_destroy(loop->pool), 0, NULL);
	poke(home.destroyed, true);
	free(loop);
	return NULL;
}

void home_start(void)
{
	struct chime_config config = { .max_workers = CHIME_ZERO, .terminated = on_terminated };
	struct loop *loop = calloc(1, sizeof(*loop));

	check(loop, NULL);
	home = (struct home){ .exists = true, .style = below(STYLES), .loop = loop };
	config.context = loop;
	config.wake = home.style == WOKEN ? on_wake : NULL;
	if (home.style >= ONE_WORKER) {
		config.core_workers = CHIME_ZERO;
		config.max_workers = home.style == ONE_WORKER ? 1 : 2;
		config.keep_alive = one_in(2) ? FAR_OFF : 1 + below(100 * CHIME_US);
		config.worker_start = on_worker_start;
	}
	check_equal(chime_create(&config, &loop->pool), 0, NULL);
	loop->shut = &home.shut;
	home.thread = spawn(live, loop);
}

/* Only the first call counts. A thread that is returning from a shutdown is no user of the pool. */
void home_end(void)
{
	if (!home.exists || atomic_exchange_explicit(&home.ending, true, memory_order_relaxed))
		return;
	poke(home.shut, true);
	if (home.style < ONE_WORKER && one_in(3)) {
		check(add_user(), NULL);
		check(chime_submit(home.loop->pool, quit, home.loop) > 0, NULL);
		remove_user();
	} else if (one_in(2)) {
		poke(home.stopping, true);
		check_equal(chime_shutdown_now(home.loop->pool, NULL, NULL), 0, NULL);
	} else {
		check_equal(chime_shutdown(home.loop->pool, 0), 0, NULL);
	}
}

/* Once the round's pool has terminated. */
void home_finish(void)
{
	if (!home.exists)
		return;
	watchdog_enter("the pool that calls .done ends");
	home_end();
	join(home.thread);
	check_equal(peek(home.kept), peek(home.promised), NULL);
	home.exists = false;
}

/* ---- Its jobs ------------------------------------------------------------ */

/* Gives @job a .done_on, if there is one to give. home_leave() then follows the scheduling call. */
bool home_enter(struct job *job)
{
	if (!home.exists || !add_user())
		return false;
	job->spec.done = on_done_at_home;
	job->spec.done_on = home.loop->pool;
	return true;
}

void home_leave(chime_id id)
{
	if (id > 0)
		bump(home.promised);
	remove_user();
}

bool home_may_refuse(const struct job *job)
{
	return job->spec.done_on && peek(home.shut);
}

void home_note_taken_back(void)
{
	bump(home.kept);
}

/* This thread has ended @job. */
void home_note_cancel(struct job *job)
{
	static _Thread_local struct job *last;
	static _Thread_local int64_t last_round;

	if (last_round == this_round.number)
		poke(job->ended_after, last);
	last = job;
	last_round = this_round.number;
}

/* After home_finish(). */
void home_audit(const struct job *job)
{
	const struct job *earlier = peek(job->ended_after);

	check(job->plain_end && peek(job->dones) == 1, job);
	check(!peek(job->cancels) || job->plain_end == CHIME_CANCELLED, job);
	if (earlier && home.style != TWO_WORKERS && !peek(home.stopping))
		check(earlier->turn_at_home < job->turn_at_home, job);
}
