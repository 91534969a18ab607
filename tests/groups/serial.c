/* SPDX-License-Identifier: MIT */
/*
 * Groups with a .max_running of 1: their slices of a worker, ranks, and the order of their timers.
 */
#include "groups.h"

SUITE(serial);

#define SERIAL(pool) GROUP(pool, .max_running = 1, .flags = CHIME_KEEP)

/* Tasks that keep a pool's queue from ever being empty. */
struct load {
	struct chime_pool *pool;
	chime_id group;
	atomic_int runs; /* [any] */
};

static int keep_busy(void *arg)
{
	struct load *load = arg;

	load->runs++;
	TRY_SCHEDULE(load->pool, keep_busy, load, .group = load->group);
	return 0;
}

static void start_load(struct load *load, int tasks)
{
	for (int i = 0; i < tasks; i++)
		SCHEDULE(load->pool, keep_busy, load, .group = load->group);
}

/* ---- Slices ---- */

#define MESSAGES 400

struct inbox {
	struct load *load;
	int load_runs, interruptions, handled; /* [turn] */
};

static int handle_message(void *arg)
{
	struct inbox *inbox = arg;

	inbox->handled++;
	inbox->interruptions += inbox->load->runs != inbox->load_runs;
	inbox->load_runs = inbox->load->runs;
	return 0;
}

/* With one shard, the members and the backlog are in one queue. */
Test(serial, members_do_not_each_go_behind_the_pools_backlog)
{
	for (int i = 0; i < 4; i++) {
		struct load load = { .pool = POOL(.max_workers = 1, .shards = 1,
						  .queue_capacity = i == 1 ? 2 * MESSAGES : 0) };
		const chime_id group = SERIAL(load.pool);
		const chime_id inner = GROUP(load.pool, .group = group);
		struct inbox inbox = { .load = &load };
		struct gate gate = { 0 };

		occupy_workers(load.pool, &gate, 1);
		start_load(&load, 100);
		for (int message = 0; message < MESSAGES; message++)
			SCHEDULE(load.pool, handle_message, &inbox, .group = i == 2 ? inner : group,
				 .flags = i == 3 ? CHIME_KEEP : 0);
		close_group(load.pool, inner);
		gate_open(&gate);
		ASSERT_EQ(close_and_wait(load.pool, group), CHIME_COMPLETED);
		ASSERT_EQ(inbox.handled, MESSAGES);
		ASSERT_THAT(inbox.interruptions, <, MESSAGES / 4);
		finish_groups(load.pool);
	}
}

Test(serial, groups_that_never_run_dry_starve_neither_each_other_nor_the_pool)
{
	struct chime_pool *pool = WORKERS(1);
	struct load loads[2] = { { pool, .group = SERIAL(pool) }, { pool, .group = SERIAL(pool) } };
	struct record queued = { 0 }, timer = { 0 };

	for (int i = 0; i < 2; i++) {
		start_load(&loads[i], 3);
		EVENTUALLY(loads[i].runs > 100);
	}
	SCHEDULE(pool, RECORDED(&queued));
	SCHEDULE(pool, RECORDED(&timer), .delay = CHIME_MS);
	AWAIT_END(&queued, CHIME_COMPLETED, 1);
	AWAIT_END(&timer, CHIME_COMPLETED, 1);
	for (int i = 0, runs = loads[0].runs + loads[1].runs; i < 2; i++)
		EVENTUALLY(loads[i].runs > runs);
	finish_groups(pool);
}

/* Ten members in a row on the only worker. The fifth makes @call. Returns the group, still held. */
static chime_id line_up(struct chime_pool *pool, struct gate *gate, struct record *records,
			chime_id *ids, struct call *call)
{
	const chime_id group = SERIAL(pool);

	occupy_workers(pool, gate, 1);
	records[4] = (struct record){ CALLS_IN_RUN(call) };
	for (int i = 0; i < 10; i++)
		ids[i] = SCHEDULE(pool, RECORDED(&records[i]), .group = group);
	return group;
}

Test(serial, a_slice_gives_way_to_a_higher_priority_at_once)
{
	for (uint32_t flags = 0; flags <= CHIME_TIMER; flags++) {
		struct chime_pool *pool = WORKERS(1);
		struct record records[10] = { 0 }, urgent = { 0 };
		struct call call =
			CALL(CALL_SCHEDULE, pool,
			     .task = { RECORDED(&urgent), .priority = 1, .flags = flags });
		struct gate gate = { 0 };
		chime_id ids[10];
		const chime_id group = line_up(pool, &gate, records, ids, &call);

		gate_open(&gate);
		ASSERT_EQ(close_and_wait(pool, group), CHIME_COMPLETED);
		ASSERT_EQ(urgent.order, records[4].order + 1);
		assert_ran_in_order(records, 10);
		finish_groups(pool);
	}
}

Test(serial, and_carries_no_member_of_lower_priority_past_the_queue)
{
	struct chime_pool *pool = WORKERS(1);
	const chime_id group = SERIAL(pool);
	struct record records[3] = { 0 };
	struct gate gate = { 0 };

	occupy_workers(pool, &gate, 1);
	SCHEDULE(pool, RECORDED(&records[0]), .group = group, .priority = 1);
	SCHEDULE(pool, RECORDED(&records[2]), .group = group, .priority = -1);
	SCHEDULE(pool, RECORDED(&records[1]));
	gate_open(&gate);
	assert_ran_in_order(records, 3);
	finish_groups(pool);
}

Test(serial, a_cancel_or_a_shutdown_reaches_the_next_member_of_a_slice)
{
	for (int way = 0; way < 6; way++) {
		struct chime_pool *pool = WORKERS(1);
		struct call call = CALL(way % 3 == 2 ? CALL_SHUTDOWN_NOW : CALL_CANCEL, pool);
		struct record records[10] = { 0 };
		struct gate gate = { 0 };
		chime_id ids[10];
		const chime_id group = line_up(pool, &gate, records, ids, &call);

		if (way / 3)
			records[4] = (struct record){ CALLS_IN_DONE(&call) };
		call.id = way % 3 ? group : ids[5];
		gate_open(&gate);
		ASSERT_THAT(close_and_wait(pool, group), >=, CHIME_COMPLETED);
		for (int i = 0; i < 10; i++) {
			ASSERT_EQ(records[i].runs, i < 5 || (i > 5 && way % 3 == 0));
			ASSERT_EQ(records[i].ends, 1);
		}
		finish_groups(pool);
	}
}

Test(serial, a_slice_holds_no_member_while_its_worker_calls_a_groups_done)
{
	struct chime_pool *pool = WORKERS(2);
	const chime_id outer = GROUP(pool, .max_running = 2);
	struct gate gates[2] = { 0 };
	struct record last = { .run_gate = &gates[0] }, other = { .run_gate = &gates[1] };
	struct call wait = CALL(CALL_WAIT, pool, .time = CHIME_FOREVER);
	struct record end = { CALLS_IN_DONE(&wait) };
	const chime_id ending = GROUP(pool, WATCHED(&end), .group = outer);

	HOLD_RUN(pool, &last, .group = ending);
	HOLD_RUN(pool, &other, .group = outer);
	wait.id = SCHEDULE(pool, do_nothing, .flags = CHIME_KEEP,
			   .group = GROUP(pool, .group = outer, .max_running = 1));
	close_group(pool, ending);
	gate_open(&gates[0]);
	ASSERT_EQ(result_of(&wait), CHIME_COMPLETED);
	open_and_finish(&gates[1], pool);
}

/* ---- A lower rank takes the turn ---- */

Test(serial, an_urgent_member_does_not_starve_behind_one_that_the_pool_never_comes_to)
{
	struct load load = { .pool = WORKERS(1) };
	const chime_id group = SERIAL(load.pool);
	struct record lowly = { 0 }, urgent[2] = { 0 };

	start_load(&load, 10);
	SCHEDULE(load.pool, RECORDED(&lowly), .group = group, .priority = -1);
	for (int i = 0; i < 2; i++) {
		SCHEDULE(load.pool, RECORDED(&urgent[i]), .group = group, .priority = 7, .rank = -1,
			 .delay = i * CHIME_MS);
		AWAIT_END(&urgent[i], CHIME_COMPLETED, 1);
	}
	finish_groups(load.pool);
	ASSERT_EQ(lowly.ends, 1);
}

Test(serial, the_one_that_gave_way_keeps_its_place_among_its_rank)
{
	const int ranks[] = { 5, 5, 3, 3, 1, 9, 5 }, places[] = { 3, 4, 1, 2, 0, 6, 5 };

	for (int way = 0; way < 3; way++) {
		struct chime_pool *pool = MANUAL_POOL(.queue_capacity = 7);
		const chime_id group = SERIAL(pool);
		struct record records[7] = { 0 };

		for (int i = 0; i < 7; i++)
			SCHEDULE(pool, RECORDED(&records[places[i]]), .rank = ranks[i],
				 .group = way == 1 ? GROUP(pool, .group = group,
							   .max_running = i % 3)
						   : group,
				 .priority = way == 2 ? -i : 0);
		ASSERT_EQ(chime_submit(pool, do_nothing, NULL), -EAGAIN);
		advance(pool, 0);
		assert_ran_in_order(records, 7);
		for (int i = 0; i < 7; i++)
			SCHEDULE(pool, .run = do_nothing);
		ASSERT_EQ(chime_submit(pool, do_nothing, NULL), -EAGAIN);
		finish_groups(pool);
	}
}

static void run_taken(void *unused, const struct chime_task *task)
{
	(void)unused;
	task->run(task->arg);
}

Test(serial, either_can_then_be_cancelled_dropped_or_taken_back)
{
	for (int way = 0; way < 4; way++) {
		struct chime_pool *pool =
			MANUAL_POOL(.queue_capacity = 2, .on_full = CHIME_FULL_DROP_OLDEST);
		const chime_id group = SERIAL(pool);
		struct record records[2] = { 0 };
		chime_id ids[2];

		for (int i = 1; i >= 0; i--)
			ids[i] = SCHEDULE(pool, RECORDED(&records[i]), .group = group, .rank = i);
		if (way < 2)
			ASSERT_EQ(chime_cancel(pool, ids[way]), 0);
		if (way == 2)
			SCHEDULE(pool, .run = do_nothing);
		if (way == 3)
			ASSERT_EQ(chime_shutdown_now(pool, run_taken, NULL), 2);
		advance(pool, 0);
		ASSERT_EQ(records[0].runs + records[1].runs, way == 3 ? 2 : 1);
		ASSERT_EQ(records[0].ends + records[1].ends, way == 3 ? 0 : 2);
		ASSERT_THAT(close_and_wait(pool, group), >=, CHIME_COMPLETED);
		finish_groups(pool);
	}
}

static int await_the_one_that_gave_way(void *pool)
{
	const chime_id group = TRY_GROUP(pool, .max_running = 1);
	const chime_id id = TRY_SCHEDULE(pool, do_nothing, .group = group, .flags = CHIME_KEEP);

	TRY_SCHEDULE(pool, do_nothing, .group = group, .rank = -1);
	return chime_wait(pool, id, CHIME_FOREVER, NULL);
}

Test(serial, or_awaited_by_the_only_worker)
{
	struct chime_pool *pool = WORKERS(1);

	ASSERT_EQ(result_of_task(pool, await_the_one_that_gave_way, pool), CHIME_COMPLETED);
	finish_groups(pool);
}

static int overtake_in_used_slots(void *pool)
{
	const chime_id group = TRY_GROUP(pool, .max_running = 1, .flags = CHIME_KEEP);

	for (int i = 0; i < 5000; i++) {
		const chime_id id = TRY_SCHEDULE(pool, do_nothing, .flags = CHIME_KEEP);

		chime_wait(pool, id, CHIME_FOREVER, NULL);
		chime_release(pool, id);
	}
	for (int rank = 3000; rank; rank--)
		TRY_SCHEDULE(pool, do_nothing, .group = group, .rank = rank);
	chime_group_close(pool, group);
	return chime_wait(pool, group, CHIME_FOREVER, NULL);
}

Test(serial, a_newcomer_takes_the_turn_in_the_slot_of_a_task_that_was_awaited)
{
	struct chime_pool *pool = WORKERS(1);

	ASSERT_EQ(result_of_task(pool, overtake_in_used_slots, pool), CHIME_COMPLETED);
	finish_groups(pool);
}

static int enter_and_leave(void *overlap)
{
	overlap_enter(overlap);
	spin_for(CHIME_US);
	overlap_leave(overlap);
	return 0;
}

Test(serial, no_runs_overlap_when_every_member_outranks_the_last)
{
	struct chime_pool *pool = WORKERS(3);
	const chime_id group = SERIAL(pool);
	struct overlap overlap = { 0 };

	for (int i = 0; i < 5000; i++) {
		SCHEDULE(pool, enter_and_leave, &overlap, .group = group, .rank = -i,
			 .priority = i % 3, .delay = i % 4 == 0);
		spin_for(i % 8 * CHIME_US / 2);
	}
	ASSERT_EQ(close_and_wait(pool, group), CHIME_COMPLETED);
	ASSERT_EQ(overlap.entries, 5000);
	ASSERT_EQ(overlap.peak, 1);
	finish_groups(pool);
}

/* ---- Timers ---- */

#define TIMERS 10000

static int places[TIMERS], next_place; /* [turn] */

static int take_place(void *place)
{
	*(int *)place = next_place++;
	return 0;
}

Test(serial, one_threads_timers_start_in_the_order_in_which_they_came_due)
{
	struct chime_pool *pool = WORKERS(4);

	for (int64_t gap = 0; gap <= 2 * CHIME_US; gap += 2 * CHIME_US) {
		const chime_id group = SERIAL(pool);
		const int64_t start = chime_now(pool) + 10 * CHIME_MS;

		next_place = 0;
		for (int i = 0; i < TIMERS; i++)
			SCHEDULE(pool, take_place, &places[i], .group = group,
				 .delay = start + i * gap, .flags = CHIME_ABSOLUTE);
		ASSERT_EQ(close_and_wait(pool, group), CHIME_COMPLETED);
		for (int i = 0; i < TIMERS; i++)
			ASSERT_EQ(places[i], i);
	}
	finish_groups(pool);
}
