/* SPDX-License-Identifier: MIT */
/*
 * Stalls around the words that say when there is work: a shard's tree of bounds, its word for
 * queued tasks, and the event trees. They may be early, but never hide a call that has returned.
 */
#include "stalls.h"

SUITE(bounds);

/* Slots under one node of each level of the tree. A fresh shard hands them out in order. */
#define LEAF 8
#define BRANCH 128
#define CHUNK 4096

/* With more shards than this, a pool goes by its event trees. */
#define NARROW 8

static struct chime_pool *pool;

/* Timers that are never due, and so lower no bound until they are reset. */
static chime_id parked[3 * CHUNK];

static chime_id arm(struct record *record, int64_t deadline)
{
	*record = (struct record){ .pool = pool };
	return SCHEDULE(pool, RECORDED(record), .delay = deadline, .flags = CHIME_ABSOLUTE);
}

static void park(int count)
{
	for (int i = 0; i < count; i++)
		parked[i] = accepted(chime_at(pool, CHIME_FOREVER, do_nothing, NULL));
}

static void leave_stale_bound(chime_id id)
{
	ASSERT_EQ(chime_reset_at(pool, id, 0), 0);
	ASSERT_EQ(chime_reset_at(pool, id, CHIME_FOREVER), 0);
}

/* Has a refill clear and restore the path of a parked timer. */
static void refill_through(chime_id id)
{
	leave_stale_bound(id);
	ASSERT_THAT(chime_run(pool, 0, 0), >=, 0);
}

/* Each priority has shards of its own. */
static void widen(void)
{
	for (int priority = -NARROW / 2; priority <= NARROW / 2; priority++)
		if (priority)
			SCHEDULE(pool, .run = do_nothing, .delay = CHIME_FOREVER,
				 .priority = priority);
}

static void begin(bool wide)
{
	pool = bare_pool();
	if (wide)
		widen();
}

static void assert_covers(int64_t deadline)
{
	ASSERT_THAT(chime_next_deadline(pool), <=, deadline);
}

static void assert_runs_at(const struct record *record, int64_t deadline)
{
	if (!record->runs) {
		assert_covers(deadline);
		advance(pool, deadline - chime_now(pool));
	}
	ASSERT_ENDED(record, CHIME_COMPLETED, 1);
	ASSERT_EQ(record->ran_at[0], deadline);
}

/* ---- Reading the next deadline at each later point of the held thread ---- */

static struct {
	chime_id id;	  /* [test] */
	int64_t deadline; /* [test] */
	atomic_int late;  /* [any] */
} watched;

static void read_next_deadline(void)
{
	struct chime_status status;

	if (!chime_query(pool, watched.id, &status) && status.state == CHIME_PENDING)
		watched.late += chime_next_deadline(pool) > watched.deadline;
}

static int64_t finish_watching(struct call *call, chime_id id, int64_t deadline)
{
	int64_t result;

	watched.id = id;
	watched.deadline = deadline;
	read_next_deadline();
	watch_points(read_next_deadline);
	result = finish_stalled(call);
	watch_points(NULL);
	read_next_deadline();
	ASSERT_EQ(watched.late, 0);
	return result;
}

/* ---- A producer is held -------------------------------------------------- */

/* How far a refill is from the producers' leaf: it shares all of their path, or less and less. */
static const int distances[] = { 1, LEAF, BRANCH, CHUNK };

/* The later timer finds some of its bounds low enough already, and must still look above them. */
static void follow_a_slow_producer(int point, int distance, bool wide)
{
	struct record slow, later;
	struct call call;
	chime_id id;

	begin(wide);
	call = CALL(CALL_RESET_AT, .pool = pool, .id = arm(&slow, CHIME_FOREVER), .time = HOUR);
	id = arm(&later, CHIME_FOREVER);
	park(distance);
	start_stalled(&call, point);
	ASSERT_EQ(chime_reset_at(pool, id, 2 * HOUR), 0);
	assert_covers(2 * HOUR);
	refill_through(parked[distance - 1]);
	ASSERT_EQ(finish_watching(&call, id, 2 * HOUR), 0);
	refill_through(parked[distance - 1]);
	assert_runs_at(&slow, HOUR);
	assert_runs_at(&later, 2 * HOUR);
	finish_pool(pool);
}

STALL_TEST(bounds, a_slow_producer_hides_no_timer_on_its_path_from_a_refill)
{
	for (int i = 0; i < COUNT_OF(distances); i++)
		follow_a_slow_producer(point, distances[i], false);
}

STALL_TEST(bounds, nor_from_a_scan_that_raises_the_event_tree)
{
	follow_a_slow_producer(point, 1, true);
	follow_a_slow_producer(point, BRANCH, true);
}

/* The second refill goes by what the first has restored, and repairs none of it. */
STALL_TEST(bounds, a_refill_restores_the_path_of_a_slow_producer_or_leaves_that_to_it)
{
	for (int i = 0; distances[i] < CHUNK; i++) {
		struct record slow;
		struct call call;

		begin(false);
		call = CALL(CALL_RESET_AT, .pool = pool, .id = arm(&slow, CHIME_FOREVER),
			    .time = HOUR);
		park(CHUNK);
		start_stalled(&call, point);
		refill_through(parked[distances[i] - 1]);
		ASSERT_EQ(finish_stalled(&call), 0);
		refill_through(parked[CHUNK - 1]);
		assert_runs_at(&slow, HOUR);
		finish_pool(pool);
	}
}

/* The guest's slot is in another leaf of the same branch. */
STALL_TEST(bounds, a_timer_that_is_armed_slowly_survives_refills_and_other_timers)
{
	struct record slow = { 0 }, later;
	struct call call;
	chime_id id;

	pool = slow.pool = MANUAL_POOL(.shards = 1);
	call = CALL(CALL_SCHEDULE, .pool = pool, .task = { RECORDED(&slow), .delay = HOUR });
	park(1);
	start_stalled(&call, point);
	refill_through(parked[0]);
	id = arm(&later, 2 * HOUR);
	refill_through(parked[0]);
	accepted(finish_watching(&call, id, 2 * HOUR));
	refill_through(parked[0]);
	assert_runs_at(&slow, HOUR);
	assert_runs_at(&later, 2 * HOUR);
	finish_pool(pool);
}

/* The deadline that it postpones is not yet in the bounds. */
static void postpone_behind_a_slow_reset(int point, int distance)
{
	struct record timer;
	struct call call;

	begin(false);
	call = CALL(CALL_RESET_AT, .pool = pool, .id = arm(&timer, CHIME_FOREVER), .time = HOUR);
	park(distance);
	start_stalled(&call, point);
	ASSERT_EQ(chime_reset_at(pool, call.id, 2 * HOUR), 0);
	assert_covers(2 * HOUR);
	refill_through(parked[distance - 1]);
	ASSERT_EQ(finish_watching(&call, call.id, 2 * HOUR), 0);
	assert_runs_at(&timer, status_of(pool, call.id).deadline == HOUR ? HOUR : 2 * HOUR);
	finish_pool(pool);
}

STALL_TEST(bounds, a_postponement_holds_though_an_earlier_reset_is_still_on_its_way_up)
{
	for (int i = 0; i < COUNT_OF(distances); i++)
		postpone_behind_a_slow_reset(point, distances[i]);
}

/* Running the first of two due timers leaves the second in the heap. */
static void start_resetting_a_near_timer(struct call *call, struct record *timer, int point)
{
	begin(false);
	accepted(chime_at(pool, 0, do_nothing, NULL));
	*call = CALL(CALL_RESET_AT, .pool = pool, .id = arm(timer, 0), .time = HOUR);
	ASSERT_EQ(chime_run(pool, 0, 1), 1);
	start_stalled(call, point);
}

STALL_TEST(bounds, a_near_timer_stays_covered_when_its_entry_is_dropped_under_a_slow_reset)
{
	struct record timer;
	struct call call;
	int ran;

	start_resetting_a_near_timer(&call, &timer, point);
	ran = chime_run(pool, 0, 0);
	ASSERT_EQ(finish_watching(&call, call.id, HOUR), ran ? -ENOENT : 0);
	ASSERT_EQ(chime_run(pool, 0, 0), 0);
	assert_runs_at(&timer, ran ? 0 : HOUR);
	finish_pool(pool);
}

/* The timer is back in the heap, or has run, by the time that the slot gets to the inbox. */
STALL_TEST(bounds, a_slow_reset_removes_no_newer_entry_of_its_timer)
{
	struct record timer;
	struct call call;

	start_resetting_a_near_timer(&call, &timer, point);
	accepted(chime_at(pool, 0, do_nothing, NULL));
	ASSERT_EQ(chime_reset_at(pool, call.id, 0), 0);
	ASSERT_EQ(chime_run(pool, 0, 1), 1);
	ASSERT_EQ(timer.runs, 0);
	ASSERT_EQ(finish_watching(&call, call.id, HOUR), 0);
	assert_runs_at(&timer, status_of(pool, call.id).deadline);
	finish_pool(pool);
}

STALL_TEST(bounds, a_slow_reset_touches_neither_a_cancelled_timer_nor_the_next)
{
	struct record timer, next;
	struct call call;
	chime_id id;

	start_resetting_a_near_timer(&call, &timer, point);
	ASSERT_EQ(chime_cancel(pool, call.id), 0);
	ASSERT_EQ(chime_run(pool, 0, 0), 0);
	id = arm(&next, 2 * HOUR);
	finish_watching(&call, id, 2 * HOUR);
	assert_runs_at(&next, 2 * HOUR);
	ASSERT_ENDED(&timer, CHIME_CANCELLED, 0);
	finish_pool(pool);
}

/* ---- A runner or a reader is held ---------------------------------------- */

static void start_refill(struct call *call, chime_id through, int point)
{
	leave_stale_bound(through);
	*call = CALL(CALL_RUN, .pool = pool);
	start_stalled(call, point);
}

static void read_during_a_refill(int point, int64_t deadline)
{
	struct record timer;
	struct call call;
	chime_id id;

	begin(false);
	id = arm(&timer, deadline);
	park(1);
	start_refill(&call, parked[0], point);
	ASSERT_EQ(finish_watching(&call, id, deadline), 0);
	assert_runs_at(&timer, deadline);
	finish_pool(pool);
}

/* One timer is promoted, and the other stays far. */
STALL_TEST(bounds, the_next_deadline_is_never_late_in_the_middle_of_a_refill)
{
	read_during_a_refill(point, CHIME_MS);
	read_during_a_refill(point, HOUR);
}

static void arm_during_a_refill(int point, bool wide)
{
	struct record timer;
	struct call call;

	begin(wide);
	park(1);
	start_refill(&call, parked[0], point);
	ASSERT_EQ(finish_watching(&call, arm(&timer, HOUR), HOUR), 0);
	assert_runs_at(&timer, HOUR);
	finish_pool(pool);
}

STALL_TEST(bounds, a_slow_refill_loses_no_timer_that_is_armed_in_its_leaf)
{
	arm_during_a_refill(point, false);
}

STALL_TEST(bounds, a_slow_raise_of_the_event_tree_loses_no_timer)
{
	arm_during_a_refill(point, true);
}

STALL_TEST(bounds, nor_one_in_a_shard_that_is_made_meanwhile)
{
	struct record timer = { 0 };
	struct call call, newcomer;

	begin(true);
	timer.pool = pool;
	park(1);
	start_refill(&call, parked[0], point);
	newcomer = CALL(CALL_SCHEDULE, .pool = pool, .task = { RECORDED(&timer), .delay = HOUR });
	start_call(&newcomer);
	ASSERT_EQ(finish_watching(&call, accepted(finish_call(&newcomer)), HOUR), 0);
	assert_runs_at(&timer, HOUR);
	finish_pool(pool);
}

static void refill_under_a_slow_reader(int point, bool wide)
{
	struct record timer;
	struct call call;

	begin(wide);
	arm(&timer, HOUR);
	park(1);
	call = CALL(CALL_NEXT_DEADLINE, .pool = pool);
	start_stalled(&call, point);
	refill_through(parked[0]);
	ASSERT_THAT(finish_stalled(&call), <=, HOUR);
	assert_runs_at(&timer, HOUR);
	finish_pool(pool);
}

STALL_TEST(bounds, a_slow_reader_is_not_late_for_a_timer_that_a_refill_moves)
{
	refill_under_a_slow_reader(point, false);
	refill_under_a_slow_reader(point, true);
}

static atomic_int lowerings_left;

static void lower_the_bounds_again(void)
{
	if (--lowerings_left <= 0)
		return;
	chime_reset_at(pool, parked[0], 1);
	chime_reset_at(pool, parked[0], CHIME_FOREVER);
}

/* No refill ever finds the bounds later than the top of the heap. */
Test(bounds, a_due_timer_runs_though_an_earlier_bound_comes_back_at_every_point)
{
	struct record timer;
	struct call call;

	begin(false);
	advance(pool, 10);
	park(1);
	arm(&timer, 5);
	lowerings_left = 1000;
	call = CALL(CALL_RUN, .pool = pool, .number = 1);
	watch_points(lower_the_bounds_again);
	start_call(&call);
	ASSERT_EQ(finish_call(&call), 1);
	watch_points(NULL);
	ASSERT_THAT(lowerings_left, >, 0);
	finish_pool(pool);
}

/* ---- Queued tasks -------------------------------------------------------- */

static void submit_as_the_queue_runs_dry(int point, bool wide)
{
	struct record task = { 0 };
	struct call call;

	begin(wide);
	accepted(chime_submit(pool, do_nothing, NULL));
	call = CALL(CALL_RUN, .pool = pool);
	start_stalled(&call, point);
	ASSERT_THAT(finish_watching(&call, SCHEDULE(pool, RECORDED(&task)), 0), >=, 1);
	ASSERT_EQ(call.result + chime_run(pool, 0, 0), 2);
	ASSERT_ENDED(&task, CHIME_COMPLETED, 1);
	finish_pool(pool);
}

STALL_TEST(bounds, a_runner_that_finds_the_queue_empty_never_hides_a_new_task)
{
	submit_as_the_queue_runs_dry(point, false);
}

STALL_TEST(bounds, nor_does_it_as_it_raises_the_event_tree)
{
	submit_as_the_queue_runs_dry(point, true);
}

/* Both threads use one shard, so the second may find its word set and the tree not yet lowered. */
static void run_dry_under_a_slow_submit(int point, bool wide)
{
	atomic_int runs = 0;
	struct call call;

	pool = MANUAL_POOL(.shards = 1);
	if (wide)
		widen();
	park(1);
	call = CALL(CALL_SCHEDULE, .pool = pool, .task = { .run = count_run, .arg = &runs });
	start_stalled(&call, point);
	accepted(chime_submit(pool, do_nothing, NULL));
	assert_covers(0);
	ASSERT_THAT(chime_run(pool, 0, 0), >=, 1);
	accepted(finish_stalled(&call));
	if (!runs)
		ASSERT_EQ(chime_run(pool, 0, 0), 1);
	ASSERT_EQ(runs, 1);
	finish_pool(pool);
}

STALL_TEST(bounds, a_slow_submit_hides_no_task_and_is_not_lost_when_the_queue_runs_dry)
{
	run_dry_under_a_slow_submit(point, false);
	run_dry_under_a_slow_submit(point, true);
}

/* ---- A chunk changes shard ----------------------------------------------- */

static int takeovers, refusals;

static void cancel_parked(int from, int to)
{
	for (int i = from; i < to; i++)
		ASSERT_EQ(chime_cancel(pool, parked[i]), 0);
}

/* It is let go as the third empties, so the owner's cache is first filled from elsewhere. */
static void free_the_second_chunk(void)
{
	cancel_parked(CHUNK, 2 * CHUNK);
	cancel_parked(CHUNK - 16, CHUNK);
	cancel_parked(2 * CHUNK, 3 * CHUNK);
}

static bool is_in_the_second_chunk(chime_id id)
{
	return id % CHIME_TASKS_MAX / CHUNK == 1;
}

static void take_a_chunk_during_a_refill(int point)
{
	struct record timer = { 0 }, old;
	struct call call;
	chime_id id;

	begin(false);
	park(3 * CHUNK);
	start_refill(&call, parked[CHUNK], point);
	free_the_second_chunk();
	timer.pool = pool;
	id = SCHEDULE(pool, RECORDED(&timer), .delay = 1, .priority = 1);
	takeovers += is_in_the_second_chunk(id);
	refusals += !is_in_the_second_chunk(id);
	ASSERT_EQ(finish_watching(&call, id, 1), 0);
	arm(&old, 1);
	assert_runs_at(&timer, 1);
	assert_runs_at(&old, 1);
	ASSERT_THAT(timer.order, <, old.order);
	finish_pool(pool);
}

Test(bounds, an_empty_chunk_changes_shard_only_while_no_refill_can_be_in_it)
{
	at_each_point(take_a_chunk_during_a_refill);
	ASSERT_THAT(takeovers, >, 0);
	ASSERT_THAT(refusals, >, 0);
}

STALL_TEST(bounds, a_refill_leaves_alone_a_chunk_that_is_slow_to_change_shard)
{
	struct record timer = { 0 };
	struct call call;

	begin(false);
	timer.pool = pool;
	park(3 * CHUNK);
	leave_stale_bound(parked[CHUNK]);
	free_the_second_chunk();
	call = CALL(CALL_SCHEDULE, .pool = pool, .task = { RECORDED(&timer), .delay = 1 });
	start_stalled(&call, point);
	refill_through(parked[0]);
	ASSERT_EQ(is_in_the_second_chunk(accepted(finish_stalled(&call))), true);
	refill_through(parked[0]);
	assert_runs_at(&timer, 1);
	finish_pool(pool);
}
