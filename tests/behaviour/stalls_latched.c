/* SPDX-License-Identifier: MIT */
/* Stalls around latches (runtime/store/latch.h), which even the smallest pool has here. */
#include "stalls.h"

#include "knobs/knobs.h"

SUITE(latched);

/* The slot's number is the part of an id below this. */
#define NEXT_GENERATION CHIME_TASKS_MAX

/* Enough to move the base that neighbouring latches share, more than once. */
#define MANY_REUSES 40

static struct chime_pool *pool;
static atomic_int runs;

static void begin(void)
{
	unlatched_chunks = 0;
	runs = 0;
	pool = MANUAL_POOL(.shards = 1);
}

/* Due at once, so that chime_run() takes it. */
static chime_id arm(void)
{
	return chime_after(pool, 0, count_run, &runs);
}

/* Only a slot that has just been cancelled gets a latch. It skips generations as it does. */
static chime_id arm_latched(void)
{
	chime_cancel(pool, arm());
	return arm();
}

static void assert_latched(chime_id id)
{
	ASSERT_THAT(id / NEXT_GENERATION, >, 2);
}

static void assert_ends(int cancelled, int completed, int dropped)
{
	const struct chime_stats stats = stats_of(pool);

	ASSERT_EQ(runs, completed);
	ASSERT_EQ(stats.accepted, cancelled + completed + dropped);
	ASSERT_EQ(stats.cancelled, cancelled);
	ASSERT_EQ(stats.dropped, dropped);
	finish_pool(pool);
}

/* ---- Another thread is held, and the owner moves ------------------------- */

static chime_id start_rival(struct call *call, enum verb verb, int point)
{
	begin();
	*call = CALL(verb, .pool = pool, .id = arm_latched());
	assert_latched(call->id);
	stall_at(point);
	start_call(call);
	await_stall();
	return call->id;
}

static int64_t finish_rival(struct call *call)
{
	resume();
	return finish_call(call);
}

STALL_TEST(latched, the_owner_s_cancel_or_a_slow_one_wins)
{
	struct call call;
	const chime_id id = start_rival(&call, CALL_CANCEL, point);
	const bool won = chime_cancel(pool, id) == 0;

	ASSERT_EQ(finish_rival(&call), won ? -ENOENT : 0);
	ASSERT_EQ(chime_run(pool, 0, 0), 0);
	assert_ends(2, 0, 0);
}

STALL_TEST(latched, the_owner_s_cancel_or_a_slow_expiry_wins)
{
	struct call call;
	const chime_id id = start_rival(&call, CALL_RUN, point);
	const bool won = chime_cancel(pool, id) == 0;

	ASSERT_EQ(finish_rival(&call), !won);
	assert_ends(1 + won, !won, 0);
}

STALL_TEST(latched, the_owner_s_cancel_or_a_slow_shutdown_wins)
{
	struct call call;
	const chime_id id = start_rival(&call, CALL_SHUTDOWN_NOW, point);
	const bool won = chime_cancel(pool, id) == 0;

	ASSERT_EQ(finish_rival(&call), !won);
	assert_ends(1 + won, 0, !won);
}

STALL_TEST(latched, a_slow_reset_does_not_bring_a_cancelled_timer_back)
{
	struct call call;
	const chime_id id = start_rival(&call, CALL_RESET, point);

	ASSERT_EQ(chime_cancel(pool, id), 0);
	finish_rival(&call);
	ASSERT_EQ(chime_run(pool, 0, 0), 0);
	assert_ends(2, 0, 0);
}

/* The slow call wakes to find the latch of a later timer in the slot: set, or tripped. */
static void reuse_behind_a_slow_query(int point, int reuses, bool cancels_last)
{
	struct call call;
	chime_id id = start_rival(&call, CALL_QUERY, point);

	for (int i = 0; i < reuses; i++) {
		ASSERT_EQ(chime_cancel(pool, id), 0);
		id = accepted(arm());
	}
	if (cancels_last)
		ASSERT_EQ(chime_cancel(pool, id), 0);
	finish_rival(&call);
	ASSERT_EQ(chime_run(pool, 0, 0), !cancels_last);
	ASSERT_EQ(chime_cancel(pool, id), -ENOENT);
	assert_ends(1 + reuses + cancels_last, !cancels_last, 0);
}

STALL_TEST(latched, a_slow_query_leaves_the_slot_s_later_timers_alone)
{
	for (int reuses = 1; reuses <= 4; reuses++) {
		reuse_behind_a_slow_query(point, reuses, false);
		reuse_behind_a_slow_query(point, reuses, true);
	}
}

/* Its swap fails for the neighbours' sake, and it must try again, by the new base. */
static void churn_beside_a_slow_cancel(int point, int reuses)
{
	struct call call;
	const chime_id id = start_rival(&call, CALL_CANCEL, point);

	for (int i = 0; i < reuses; i++)
		ASSERT_EQ(chime_cancel(pool, arm()), 0);
	ASSERT_EQ(finish_rival(&call), 0);
	ASSERT_EQ(chime_cancel(pool, id), -ENOENT);
	ASSERT_EQ(chime_run(pool, 0, 0), 0);
	assert_ends(2 + reuses, 0, 0);
}

STALL_TEST(latched, a_slow_cancel_holds_though_the_neighbours_change)
{
	for (int reuses = 2; reuses <= MANY_REUSES; reuses += 6)
		churn_beside_a_slow_cancel(point, reuses);
}

/* ---- The owner is held, and another thread moves ------------------------- */

/* [owner] read once it waits at the gate, or has been joined */
struct owner {
	struct gate ready;
	pthread_t thread;
	chime_id first, second; /* [owner] neighbours, both latched */
	int cancels;		/* [owner] of those two, that succeeded */
};

static void *arm_and_cancel(void *arg)
{
	struct owner *owner = arg;

	owner->first = arm_latched();
	chime_cancel(pool, arm());
	gate_pass(&owner->ready);
	owner->second = arm();
	owner->cancels += chime_cancel(pool, owner->second) == 0;
	owner->cancels += chime_cancel(pool, owner->first) == 0;
	return NULL;
}

static void start_owner(struct owner *owner, int point)
{
	begin();
	*owner = (struct owner){ 0 };
	owner->thread = start_thread(arm_and_cancel, owner);
	EVENTUALLY(owner->ready.arrived);
	assert_latched(owner->first);
	stall_at(point);
	gate_open(&owner->ready);
	await_stall();
}

static void finish_owner(struct owner *owner)
{
	resume();
	join_thread(owner->thread);
}

STALL_TEST(latched, a_cancel_or_the_slow_owner_s_wins)
{
	struct owner owner;
	bool won;

	start_owner(&owner, point);
	won = chime_cancel(pool, owner.first) == 0;
	finish_owner(&owner);
	ASSERT_EQ(owner.cancels, 2 - won);
	ASSERT_EQ(chime_run(pool, 0, 0), 0);
	assert_ends(4, 0, 0);
}

STALL_TEST(latched, the_slow_owner_s_cancels_succeed_despite_a_query)
{
	struct chime_status status;
	struct owner owner;

	start_owner(&owner, point);
	chime_query(pool, owner.first, &status);
	finish_owner(&owner);
	ASSERT_EQ(owner.cancels, 2);
	ASSERT_EQ(chime_run(pool, 0, 0), 0);
	assert_ends(4, 0, 0);
}

STALL_TEST(latched, expiry_or_the_slow_owner_s_cancel_wins)
{
	struct owner owner;
	int ran;

	start_owner(&owner, point);
	ran = chime_run(pool, 0, 0);
	finish_owner(&owner);
	ASSERT_EQ(owner.cancels, 2 - ran);
	ASSERT_EQ(chime_run(pool, 0, 0), 0);
	assert_ends(2 + owner.cancels, ran, 0);
}

/* A timer that the shutdown comes too early for is refused, or dropped by the owner itself. */
STALL_TEST(latched, a_shutdown_or_the_slow_owner_s_cancel_wins)
{
	struct owner owner;

	start_owner(&owner, point);
	ASSERT_THAT(chime_shutdown_now(pool, NULL, NULL), >=, 0);
	finish_owner(&owner);
	assert_ends(2 + owner.cancels, 0, 1 + (owner.second > 0) - owner.cancels);
}
