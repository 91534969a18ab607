/* SPDX-License-Identifier: MIT */
/*
 * Stalls around an owner's cached slots, which stay counted in. A shutdown or a last worker must
 * not wait for such a slot, nor overlook the timer that the owner puts in it.
 */
#include "stalls.h"

SUITE(cache);

/* A thread that cancels a timer of its own, and may arm another in the same slot. */
struct owner {
	struct chime_pool *pool; /* [fixed] */
	bool cancels_early;	 /* [fixed] before the gate */
	int64_t delay;		 /* [fixed] of the second timer; zero for none */
	struct gate armed, go;
	pthread_t thread;
	chime_id second;	  /* [owner] read once it has been joined */
	atomic_int runs;	  /* [any] */
	atomic_int worker_starts; /* [any] */
};

static void *cancel_and_arm(void *arg)
{
	struct owner *owner = arg;
	const chime_id first = chime_after(owner->pool, HOUR, do_nothing, NULL);

	gate_pass(&owner->armed);
	if (owner->cancels_early)
		chime_cancel(owner->pool, first);
	gate_pass(&owner->go);
	if (!owner->cancels_early)
		chime_cancel(owner->pool, first);
	if (owner->delay)
		owner->second = chime_after(owner->pool, owner->delay, count_run, &owner->runs);
	return NULL;
}

/* A worker sees the first timer before its cancel, and so keeps a stale bound for it. */
static void start_owner(struct owner *owner)
{
	owner->thread = start_thread(cancel_and_arm, owner);
	EVENTUALLY(owner->armed.arrived);
	await_quiet();
	gate_open(&owner->armed);
	EVENTUALLY(owner->go.arrived);
}

/* Plays @scene with an owner that only cancels, one that only arms, and one that does both. */
static void with_each_owner(void (*scene)(struct owner *owner, int point), int point)
{
	scene(&(struct owner){ .delay = 0 }, point);
	scene(&(struct owner){ .delay = 1, .cancels_early = true }, point);
	scene(&(struct owner){ .delay = 1 }, point);
}

/* ---- A shutdown ---------------------------------------------------------- */

static void assert_terminates_after_what_was_accepted(struct owner *owner)
{
	if (owner->second > 0) {
		ASSERT_EQ(stats_of(owner->pool).phase, CHIME_DRAINING);
		advance(owner->pool, owner->delay);
	} else if (owner->delay) {
		ASSERT_EQ(owner->second, -ESHUTDOWN);
	}
	ASSERT_EQ(chime_await_termination(owner->pool, PATIENCE), 0);
	ASSERT_EQ(owner->runs, owner->second > 0);
	finish_pool(owner->pool);
}

static void shut_down_under_a_slow_owner(struct owner *owner, int point)
{
	owner->pool = bare_pool();
	start_owner(owner);
	stall_at(point);
	gate_open(&owner->go);
	await_stall();
	ASSERT_EQ(chime_shutdown(owner->pool, 0), 0);
	resume();
	join_thread(owner->thread);
	assert_terminates_after_what_was_accepted(owner);
}

STALL_TEST(cache, a_shutdown_waits_for_a_slow_owner_s_timer_and_not_for_its_slot)
{
	with_each_owner(shut_down_under_a_slow_owner, point);
}

static void move_under_a_slow_shutdown(struct owner *owner, int point)
{
	struct call call = CALL(CALL_SHUTDOWN, .pool = bare_pool());

	owner->pool = call.pool;
	start_owner(owner);
	start_stalled(&call, point);
	gate_open(&owner->go);
	join_thread(owner->thread);
	ASSERT_EQ(finish_stalled(&call), 0);
	assert_terminates_after_what_was_accepted(owner);
}

STALL_TEST(cache, a_slow_shutdown_counts_each_cached_slot_out_once)
{
	with_each_owner(move_under_a_slow_shutdown, point);
}

/* ---- The last worker retires --------------------------------------------- */

#define FEW_STARTS 8

/* Workers that replace each other for ever are held here, before they use up the machine's pids. */
static void count_start(void *context)
{
	struct owner *owner = context;

	if (++owner->worker_starts > FEW_STARTS)
		gate_pass(&(struct gate){ 0 });
}

static void start_with_a_worker(struct owner *owner, int point)
{
	owner->pool = POOL(.max_workers = 1, .keep_alive = HOUR, .flags = CHIME_CORE_TIMEOUT,
			   .worker_start = count_start, .context = owner);
	start_owner(owner);
	stall_at(point);
}

static void assert_retires_after_what_was_accepted(struct owner *owner)
{
	resume();
	ASSERT_THAT(owner->worker_starts, <=, FEW_STARTS);
	join_thread(owner->thread);
	if (owner->delay) {
		accepted(owner->second);
		EVENTUALLY(owner->runs);
	}
	EVENTUALLY(stats_of(owner->pool).workers == 0);
	finish_pool(owner->pool);
}

static void retire_under_a_slow_owner(struct owner *owner, int point)
{
	start_with_a_worker(owner, point);
	gate_open(&owner->go);
	await_stall();
	ASSERT_EQ(chime_set_keep_alive(owner->pool, 1, true), 0);
	assert_retires_after_what_was_accepted(owner);
}

STALL_TEST(cache, the_last_worker_stays_for_a_slow_owner_s_timer_and_not_for_its_slot)
{
	with_each_owner(retire_under_a_slow_owner, point);
}

static void move_under_a_slow_retirement(struct owner *owner, int point)
{
	start_with_a_worker(owner, point);
	ASSERT_EQ(chime_set_keep_alive(owner->pool, 1, true), 0);
	await_stall();
	gate_open(&owner->go);
	assert_retires_after_what_was_accepted(owner);
}

STALL_TEST(cache, a_worker_that_is_slow_to_retire_strands_no_timer_in_a_cached_slot)
{
	with_each_owner(move_under_a_slow_retirement, point);
}
