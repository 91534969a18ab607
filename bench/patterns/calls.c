/* SPDX-License-Identifier: MIT */
/* Variations on `churn`. An operation is one cancel and one arm, or one reset. */
#include <sched.h>
#include <string.h>

#include "caller.h"

static int64_t far_delay(struct caller *caller)
{
	return FAR + below(&caller->seed, SEC);
}

static chime_id arm_plain(struct caller *caller)
{
	return chime_after(pool, far_delay(caller), count_run, NULL);
}

static chime_id arm_at(struct caller *caller)
{
	return chime_at(pool, caller->now + far_delay(caller), count_run, NULL);
}

/* From 8 seconds to over 4 hours, as many in each doubling. */
static chime_id arm_spread(struct caller *caller)
{
	int64_t delay = 8 * (SEC + below(&caller->seed, SEC));

	return chime_after(pool, delay << below(&caller->seed, 11), count_run, NULL);
}

/* Reads the clock every time, to pay what chime_after() pays. */
static chime_id arm_descending(struct caller *caller)
{
	int64_t now = chime_now(pool);

	if (!caller->last_deadline)
		caller->last_deadline = now + 3600 * SEC;
	caller->last_deadline -= US;
	return chime_at(pool, caller->last_deadline, count_run, NULL);
}

/* Every other timer is due within a millisecond. */
static chime_id arm_expiring(struct caller *caller)
{
	int64_t delay = below(&caller->seed, 2) ? below(&caller->seed, MS) : far_delay(caller);

	return chime_after(pool, delay, count_run, NULL);
}

static void ignore_end(void *arg, chime_id id, enum chime_state end, int result)
{
	(void)arg, (void)id, (void)end, (void)result;
}

static chime_id arm_with_done(struct caller *caller)
{
	struct chime_task task = { .run = count_run,
				   .done = ignore_end,
				   .delay = far_delay(caller) };

	return chime_schedule(pool, &task);
}

static chime_id arm_periodic(struct caller *caller)
{
	return chime_every(pool, far_delay(caller), count_run, NULL);
}

static void replace_batch(struct caller *caller)
{
	for (int i = 0; i < BATCH; i++) {
		chime_id *id = caller_random_id(caller);

		caller_cancel(caller, *id);
		*id = caller_arm(caller);
	}
	counter_add(&caller->operations, BATCH);
}

static void reset_batch(struct caller *caller)
{
	for (int i = 0; i < BATCH; i++) {
		chime_id id = *caller_random_id(caller);
		int64_t began = call_begins(caller);
		int err = chime_reset(pool, id, FAR + SEC);

		call_ended(caller, began);
		require(!err, "chime_reset failed");
	}
	counter_add(&caller->operations, BATCH);
}

static void reset_at_batch(struct caller *caller)
{
	for (int i = 0; i < BATCH; i++) {
		chime_id id = *caller_random_id(caller);
		int64_t began = call_begins(caller);
		int err = chime_reset_at(pool, id, caller->now + FAR + SEC);

		call_ended(caller, began);
		require(!err, "chime_reset_at failed");
	}
	counter_add(&caller->operations, BATCH);
}

#define TIMERS_A_GROUP 3

/* What a group's work costs without one. Three cancels are timed as one call, and three arms. */
static void replace_three_batch(struct caller *caller)
{
	int sets = caller->count / TIMERS_A_GROUP;

	require(sets > 0, "there are fewer than three timers a thread");
	for (int i = 0; i < BATCH; i++) {
		chime_id *ids = &caller->ids[below(&caller->seed, sets) * TIMERS_A_GROUP];
		int64_t began = call_begins(caller);

		for (int j = 0; j < TIMERS_A_GROUP; j++)
			require(!chime_cancel(pool, ids[j]), "chime_cancel failed");
		call_ended(caller, began);
		began = call_begins(caller);
		for (int j = 0; j < TIMERS_A_GROUP; j++)
			ids[j] = accepted(arm_plain(caller));
		call_ended(caller, began);
	}
	counter_add(&caller->operations, BATCH);
}

#ifndef NO_GROUPS
static chime_id arm_group(struct caller *caller)
{
	struct chime_task task = { .run = count_run, .group = chime_group_open(pool, NULL) };

	for (int i = 0; i < TIMERS_A_GROUP; i++) {
		task.delay = far_delay(caller);
		accepted(chime_schedule(pool, &task));
	}
	return task.group;
}

void open_groups(int count)
{
	double before = rss_bytes();

	for (int i = 0; i < count; i++)
		accepted(chime_group_open(pool, NULL));
	report("bytes", (rss_bytes() - before) / count);
}
#endif

/* Batches of ids on their way from the thread that only arms to the one that only cancels. */
#define RING_BATCHES 16
static struct {
	struct counter filled, emptied; /* by the first thread, and by the second */
	chime_id ids[RING_BATCHES][BATCH];
} ring;

/* The new timers take the places of random old ones, so both threads' halves stay pending. */
static void fill_ring(struct caller *caller, chime_id *batch)
{
	for (int i = 0; i < BATCH; i++) {
		chime_id *id = caller_random_id(caller);

		batch[i] = *id;
		*id = caller_arm(caller);
	}
	counter_add(&ring.filled, 1);
}

static void empty_ring(struct caller *caller, const chime_id *batch)
{
	for (int i = 0; i < BATCH; i++) {
		chime_id *id = caller_random_id(caller);

		caller_cancel(caller, *id);
		*id = batch[i];
	}
	counter_add(&ring.emptied, 1);
	counter_add(&caller->operations, BATCH);
}

static void handoff_batch(struct caller *caller)
{
	int64_t filled = counter_sum(&ring.filled, 1), emptied = counter_sum(&ring.emptied, 1);

	if (caller->index == 0 && filled - emptied < RING_BATCHES)
		fill_ring(caller, ring.ids[filled % RING_BATCHES]);
	else if (caller->index == 1 && emptied < filled)
		empty_ring(caller, ring.ids[emptied % RING_BATCHES]);
	else
		sched_yield();
}

static const struct call_pattern patterns[] = {
	{ "plain", arm_plain, replace_batch, false },
	{ "at", arm_at, replace_batch, false },
	{ "spread", arm_spread, replace_batch, true },
	{ "descending", arm_descending, replace_batch, false },
	{ "expiring", arm_expiring, replace_batch, true },
	{ "done", arm_with_done, replace_batch, false },
	{ "periodic", arm_periodic, replace_batch, false },
	{ "reset", arm_plain, reset_batch, false },
	{ "reset-at", arm_plain, reset_at_batch, false },
	{ "handoff", arm_plain, handoff_batch, false },
	{ "three", arm_plain, replace_three_batch, false },
#ifndef NO_GROUPS
	{ "group", arm_group, replace_batch, false },
#endif
};

bool run_call_pattern(const char *name, int pending, int threads)
{
	for (size_t i = 0; i < sizeof(patterns) / sizeof(*patterns); i++) {
		if (strcmp(name, patterns[i].name) != 0)
			continue;
		require(patterns[i].batch != handoff_batch || threads == 2,
			"handoff takes 2 threads");
		callers_run(&patterns[i], pending, threads);
		return true;
	}
	return false;
}
