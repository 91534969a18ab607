/* SPDX-License-Identifier: MIT */
/* CHIME_GROW_ON_BLOCK: blocked workers are replaced, and those that compute are not. */
#include "behaviour.h"

#include <poll.h>
#include <sched.h>
#include <unistd.h>

SUITE(blocking);

#define CORE 2
#define GROWING(...)                                                                               \
	POOL(.name = "grows", .core_workers = CORE, .flags = CHIME_GROW_ON_BLOCK, __VA_ARGS__)

static void assert_sizes(struct chime_pool *pool, bool grows, int above_the_core)
{
	const struct chime_config config = config_of(pool);

	ASSERT_EQ(!!(config.flags & CHIME_GROW_ON_BLOCK), grows);
	ASSERT_EQ(config.max_workers - config.core_workers, above_the_core);
	finish_pool(pool);
}

Test(blocking, a_pool_has_the_flag_if_it_asks_or_has_no_size)
{
	assert_sizes(make_pool(NULL), true, 256);
	assert_sizes(POOL(.queue_capacity = 5, .flags = CHIME_PRESTART), true, 256);
	assert_sizes(GROWING(), true, 256);
	assert_sizes(GROWING(.max_workers = CORE + 3), true, 3);
	assert_sizes(POOL(.core_workers = 3), false, 0);
	assert_sizes(POOL(.max_workers = 2), false, 0);
	assert_sizes(POOL(.flags = CHIME_QUEUE_FIRST), false, 0);
	assert_sizes(POOL(.core_workers = CHIME_WORKERS_MAX - 1, .flags = CHIME_GROW_ON_BLOCK),
		     true, 1);
	ASSERT_EQ(try_create((struct chime_config){ .flags = CHIME_GROW_ON_BLOCK |
							     CHIME_QUEUE_FIRST }),
		  -EINVAL);
}

/* ---- Workers that block -------------------------------------------------- */

struct obstacle {
	int pipe[2];	       /* [fixed] */
	pthread_mutex_t mutex; /* held by the test */
	atomic_int arrived;    /* [any] */
};

static int block_in_any_way(void *arg)
{
	struct obstacle *obstacle = arg;
	char byte;

	switch (obstacle->arrived++ % 3) {
	case 0:
		return (int)read(obstacle->pipe[0], &byte, 1);
	case 1:
		return poll(&(struct pollfd){ obstacle->pipe[0], POLLIN, 0 }, 1, -1);
	default:
		pthread_mutex_lock(&obstacle->mutex);
		return pthread_mutex_unlock(&obstacle->mutex);
	}
}

Test(blocking, a_default_pool_goes_on_however_its_tasks_block)
{
	struct chime_pool *pool = make_pool(NULL);
	const int core = config_of(pool).core_workers, tasks = core + 7;
	struct obstacle obstacle = { .mutex = PTHREAD_MUTEX_INITIALIZER };
	struct record timer = { 0 }, queued = { 0 };

	ASSERT_EQ(pipe(obstacle.pipe), 0);
	pthread_mutex_lock(&obstacle.mutex);
	for (int i = 0; i < tasks; i++)
		SCHEDULE(pool, block_in_any_way, &obstacle, .delay = i % 2 * CHIME_MS);
	EVENTUALLY(obstacle.arrived == tasks);
	SCHEDULE(pool, RECORDED(&timer), .delay = CHIME_MS);
	SCHEDULE(pool, RECORDED(&queued));
	EVENTUALLY(timer.ends && queued.ends);
	ASSERT_THAT(stats_of(pool).peak_workers, <=, tasks + core + 1);
	pthread_mutex_unlock(&obstacle.mutex);
	close(obstacle.pipe[1]);
	finish_pool(pool);
	close(obstacle.pipe[0]);
}

static void block_before(void *gate, chime_id id, void *arg)
{
	(void)id, (void)arg;
	gate_pass(gate);
}

static void block_after(void *gate, chime_id id, void *arg, int result)
{
	(void)result;
	block_before(gate, id, arg);
}

Test(blocking, so_does_one_that_blocks_in_a_done_or_a_hook)
{
	for (int place = 0; place < 3; place++) {
		struct gate gate = { 0 };
		struct chime_pool *pool =
			GROWING(.context = &gate, .before_run = place == 0 ? block_before : NULL,
				.after_run = place == 1 ? block_after : NULL);
		struct record records[CORE + 2];

		for (int i = 0; i < COUNT_OF(records); i++) {
			records[i] = (struct record){ .done_gate = &gate };
			SCHEDULE(pool, RECORDED(&records[i]));
		}
		EVENTUALLY(gate.arrived == COUNT_OF(records));
		open_and_finish(&gate, pool);
	}
}

Test(blocking, a_timer_that_was_pending_or_is_reset_runs_when_all_have_blocked)
{
	for (int is_reset = 0; is_reset < 2; is_reset++) {
		struct chime_pool *pool = GROWING();
		struct gate gate = { 0 };
		struct record timer = { 0 };
		const chime_id id = SCHEDULE(pool, RECORDED(&timer),
					     .delay = is_reset ? CHIME_FOREVER : 50 * CHIME_MS);

		occupy_workers(pool, &gate, CORE);
		if (is_reset) {
			await_quiet();
			ASSERT_EQ(chime_reset(pool, id, CHIME_MS), 0);
		}
		AWAIT_END(&timer, CHIME_COMPLETED, 1);
		open_and_finish(&gate, pool);
	}
}

Test(blocking, a_pool_that_drains_still_replaces_them)
{
	struct chime_pool *pool = GROWING();
	struct gate gate = { 0 };

	for (int i = 0; i < 3 * CORE; i++)
		accepted(chime_submit(pool, gate_task, &gate));
	ASSERT_EQ(chime_shutdown(pool, 0), 0);
	EVENTUALLY(gate.arrived == 3 * CORE);
	open_and_finish(&gate, pool);
}

/* Gives the pool several of its looks at the workers. */
static void assert_width(struct chime_pool *pool, struct gate *gate, int width, int workers)
{
	EVENTUALLY(gate->arrived >= width);
	pause_for(60 * CHIME_MS);
	ASSERT_EQ(gate->arrived, width);
	ASSERT_EQ(stats_of(pool).peak_workers, workers);
}

Test(blocking, the_maximum_holds_until_a_resize_moves_it)
{
	struct chime_pool *pool = GROWING(.max_workers = CORE + 1);
	struct gate gate = { 0 };

	for (int i = 0; i < 10; i++)
		SCHEDULE(pool, gate_task, &gate, .delay = i % 2);
	assert_width(pool, &gate, CORE + 1, CORE + 1);
	ASSERT_EQ(chime_resize(pool, 1, 7), 0);
	ASSERT_EQ(config_of(pool).flags, CHIME_GROW_ON_BLOCK);
	assert_width(pool, &gate, 7, 7);
	ASSERT_EQ(chime_resize(pool, 1, 2), 0);
	gate_open(&gate);
	EVENTUALLY(stats_of(pool).workers <= 2 && gate.arrived == 10);
	finish_pool(pool);
}

static int sleep_in_chime(void *gate)
{
	((struct gate *)gate)->arrived++;
	return chime_sleep(HOUR);
}

Test(blocking, a_pool_with_a_size_fills_up_and_has_no_thread_but_its_workers)
{
	struct chime_pool *pool = POOL(.name = "sized", .core_workers = 1, .max_workers = 3);
	struct gate gate = { 0 };

	for (int i = 0; i < 8; i++)
		SCHEDULE(pool, i % 2 ? gate_task : sleep_in_chime, &gate, .delay = i / 4);
	assert_width(pool, &gate, 3, 3);
	ASSERT_EQ(take_census("sized").threads, 3);
	open_and_finish(&gate, pool);
}

/* ---- Workers that compute ------------------------------------------------ */

static void start_computing(struct chime_pool *pool, struct gate *gate, int count)
{
	for (int i = 0; i < count; i++)
		accepted(chime_submit(pool, busy_gate_task, gate));
}

Test(blocking, a_backlog_that_computes_adds_no_worker)
{
	struct chime_pool *pool = make_pool(NULL);
	const int core = config_of(pool).core_workers;
	struct gate gate = { 0 };

	accepted(chime_after(pool, HOUR, do_nothing, NULL));
	start_computing(pool, &gate, core + 10);
	assert_width(pool, &gate, core, core);
	open_and_finish(&gate, pool);
}

Test(blocking, nor_when_the_workers_mostly_wait_for_a_cpu)
{
	struct gate gate = { 0 };
	struct chime_pool *pool;
	cpu_set_t one;

	CPU_ZERO(&one);
	CPU_SET(sched_getcpu(), &one);
	ASSERT_EQ(sched_setaffinity(0, sizeof(one), &one), 0);
	pool = POOL(.core_workers = 12, .flags = CHIME_GROW_ON_BLOCK | CHIME_PRESTART);
	await_quiet();
	start_computing(pool, &gate, 30);
	assert_width(pool, &gate, 12, 12);
	open_and_finish(&gate, pool);
}

Test(blocking, one_more_runs_the_timers_and_no_queued_task)
{
	struct chime_pool *pool = GROWING();
	struct gate gate = { 0 }, timers = { 0 };
	struct record queued = { 0 };
	atomic_int beats = 0;

	start_computing(pool, &gate, CORE);
	EVENTUALLY(gate.arrived == CORE);
	SCHEDULE(pool, RECORDED(&queued), .priority = CHIME_PRIORITY_MAX);
	accepted(chime_every(pool, 5 * CHIME_MS, count_run, &beats));
	EVENTUALLY(beats >= 5);
	for (int i = 0; i < 3; i++)
		accepted(chime_after(pool, 1, busy_gate_task, &timers));
	assert_width(pool, &timers, 1, CORE + 1);
	ASSERT_EQ(queued.runs, 0);
	gate_open(&timers);
	open_and_finish(&gate, pool);
}

static int submit_from_a_timer(struct record *record)
{
	return (int)(TRY_SCHEDULE(record->pool, RECORDED(record->context)) < 0);
}

Test(blocking, not_even_one_that_a_timer_submits)
{
	struct chime_pool *pool = GROWING();
	struct gate gate = { 0 };
	struct record queued = { 0 };
	struct record timer = { .pool = pool, .action = submit_from_a_timer, .context = &queued };

	start_computing(pool, &gate, CORE);
	EVENTUALLY(gate.arrived == CORE);
	SCHEDULE(pool, RECORDED(&timer), .delay = 1);
	AWAIT_END(&timer, CHIME_COMPLETED, 1);
	linger();
	ASSERT_EQ(queued.runs, 0);
	gate_open(&gate);
	AWAIT_END(&queued, CHIME_COMPLETED, 1);
	finish_pool(pool);
}

Test(blocking, a_timer_that_blocks_there_stops_no_other)
{
	struct chime_pool *pool = GROWING();
	struct gate gate = { 0 }, timers = { 0 };

	start_computing(pool, &gate, CORE);
	EVENTUALLY(gate.arrived == CORE);
	for (int i = 0; i < 3; i++)
		accepted(chime_after(pool, 1, gate_task, &timers));
	EVENTUALLY(timers.arrived == 3);
	gate_open(&timers);
	open_and_finish(&gate, pool);
}

Test(blocking, nor_does_it_let_a_backlog_take_another_worker)
{
	struct chime_pool *pool = GROWING();
	struct gate gate = { 0 }, timers = { 0 };

	start_computing(pool, &gate, CORE + 3);
	EVENTUALLY(gate.arrived == CORE);
	for (int i = 1; i <= 2; i++) {
		accepted(chime_after(pool, 1, gate_task, &timers));
		EVENTUALLY(timers.arrived == i);
	}
	ASSERT_EQ(gate.arrived, CORE);
	gate_open(&timers);
	open_and_finish(&gate, pool);
}

Test(blocking, the_worker_for_timers_starts_none_above_a_lowered_maximum)
{
	struct chime_pool *pool = GROWING();
	struct gate gate = { 0 }, timers = { 0 };

	start_computing(pool, &gate, CORE);
	EVENTUALLY(gate.arrived == CORE);
	for (int i = 0; i < 2; i++)
		accepted(chime_after(pool, 1, busy_gate_task, &timers));
	EVENTUALLY(timers.arrived);
	ASSERT_EQ(chime_resize(pool, CORE, CORE), 0);
	gate_open(&timers);
	EVENTUALLY(stats_of(pool).completed);
	assert_width(pool, &timers, 1, CORE + 1);
	gate_open(&gate);
	EVENTUALLY(timers.arrived == 2);
	finish_pool(pool);
}

Test(blocking, the_core_stays_runnable_beside_the_blocked_and_follows_a_resize)
{
	struct chime_pool *pool = GROWING();
	struct gate blocked = { 0 }, gate = { 0 };

	occupy_workers(pool, &blocked, 2);
	accepted(chime_submit(pool, sleep_in_chime, &blocked));
	EVENTUALLY(blocked.arrived == 3);
	start_computing(pool, &gate, 10);
	assert_width(pool, &gate, CORE, 3 + CORE);
	ASSERT_EQ(chime_resize(pool, CORE + 1, 100), 0);
	assert_width(pool, &gate, CORE + 1, 3 + CORE + 1);
	gate_open(&blocked);
	open_and_finish(&gate, pool);
}

/* ---- When the blocked are back ------------------------------------------- */

struct stream {
	struct chime_pool *pool; /* [fixed] */
	atomic_int inside;	 /* [any] */
	atomic_int calm;	 /* [any] runs since more than the core were inside */
};

static int flow(void *arg)
{
	struct stream *stream = arg;
	const int64_t until = real_now() + 500 * CHIME_US;

	if (++stream->inside > CORE)
		stream->calm = 0;
	chime_submit(stream->pool, flow, stream);
	while (real_now() < until)
		sched_yield();
	stream->calm++;
	stream->inside--;
	return 0;
}

Test(blocking, the_extra_workers_stop_taking_work)
{
	for (int in_chime = 0; in_chime < 2; in_chime++) {
		struct stream stream = { .pool = GROWING() };
		struct gate gate = { 0 };
		chime_id ids[6];

		for (int i = 0; i < COUNT_OF(ids); i++)
			ids[i] = SCHEDULE(stream.pool, in_chime ? sleep_in_chime : gate_task,
					  .arg = &gate);
		EVENTUALLY(gate.arrived == COUNT_OF(ids));
		for (int i = 0; i < 10; i++)
			accepted(chime_submit(stream.pool, flow, &stream));
		gate_open(&gate);
		for (int i = 0; i < COUNT_OF(ids); i++)
			chime_cancel_sync(stream.pool, ids[i]);
		stream.calm = 0;
		EVENTUALLY(stream.calm >= 50);
		finish_pool(stream.pool);
	}
}

static void block_and_release(struct chime_pool *pool, int count)
{
	struct gate gate = { 0 };

	occupy_workers(pool, &gate, count);
	gate_open(&gate);
	ASSERT_EQ(chime_wait_idle(pool, PATIENCE), 0);
}

Test(blocking, they_are_used_again_and_retire_after_the_keep_alive)
{
	struct tally tally = { 0 };
	struct chime_pool *pool = GROWING(TALLIED(&tally));

	for (int round = 0; round < 3; round++)
		block_and_release(pool, CORE + 2);
	ASSERT_THAT(tally.starts, <=, 2 * CORE + 2);
	ASSERT_THAT(stats_of(pool).workers, >=, CORE + 2);
	ASSERT_EQ(chime_set_keep_alive(pool, CHIME_MS, false), 0);
	EVENTUALLY(stats_of(pool).workers == CORE && tally.starts - tally.stops == CORE);
	ASSERT_EQ(chime_set_keep_alive(pool, CHIME_MS, true), 0);
	for (int round = 0; round < 2; round++) {
		EVENTUALLY(take_census("grows").threads == 0);
		block_and_release(pool, CORE + 2);
	}
	finish_pool(pool);
	ASSERT_EQ(tally.starts, tally.stops);
}

static void ignore_stall(void *context, chime_id id)
{
	(void)context, (void)id;
}

Test(blocking, an_idle_pool_wakes_none_of_its_threads)
{
	for (int watched = 0; watched < 2; watched++) {
		struct chime_pool *pool = GROWING(.on_stall = watched ? ignore_stall : NULL);

		accepted(chime_after(pool, HOUR, do_nothing, NULL));
		block_and_release(pool, CORE + 1);
		ASSERT_EQ(take_census("grows-mon").threads, 1);
		await_silence("grows");
		finish_pool(pool);
	}
}

Test(blocking, a_pool_that_always_has_a_free_worker_has_no_monitor)
{
	struct chime_pool *pool = POOL(.name = "calm", .core_workers = 3,
				       .flags = CHIME_GROW_ON_BLOCK | CHIME_PRESTART);
	struct gate gate = { 0 };

	await_quiet();
	accepted(chime_after(pool, HOUR, do_nothing, NULL));
	occupy_workers(pool, &gate, 1);
	for (int i = 0; i < 10; i++) {
		struct record record = { 0 };

		await_quiet();
		SCHEDULE(pool, RECORDED(&record), .delay = i % 2 * CHIME_MS);
		AWAIT_END(&record, CHIME_COMPLETED, 1);
	}
	ASSERT_EQ(take_census("calm").threads, 3);
	open_and_finish(&gate, pool);
}

/* ---- Bounded queues ------------------------------------------------------ */

Test(blocking, a_queue_is_full_when_the_core_computes)
{
	for (int capacity = 0; capacity <= 2; capacity += 2) {
		struct chime_pool *pool =
			GROWING(.queue_capacity = capacity ? capacity : CHIME_ZERO);
		struct gate gate = { 0 };

		start_computing(pool, &gate, CORE + capacity);
		ASSERT_EQ(chime_submit(pool, do_nothing, NULL), -EAGAIN);
		assert_width(pool, &gate, CORE, CORE);
		ASSERT_EQ(chime_submit(pool, do_nothing, NULL), -EAGAIN);
		open_and_finish(&gate, pool);
	}
}

static void *submit_blockers(void *arg)
{
	const struct call *call = arg;

	for (int i = 0; i < call->number; i++)
		while (chime_schedule(call->pool, &call->task) == -EAGAIN)
			pause_for(CHIME_MS);
	return NULL;
}

Test(blocking, and_has_room_when_they_block)
{
	for (int i = 0; i < 8; i++) {
		struct gate gate = { 0 };
		struct call call = {
			.pool = GROWING(.queue_capacity = i & 1 ? 2 : CHIME_ZERO,
					.on_full = i & 2 ? CHIME_FULL_BLOCK : CHIME_FULL_REJECT),
			.task = { i & 4 ? gate_task : sleep_in_chime, &gate },
			.number = CORE + 4,
		};
		const pthread_t producer = start_thread(submit_blockers, &call);

		EVENTUALLY(gate.arrived == call.number);
		join_thread(producer);
		open_and_finish(&gate, call.pool);
	}
}

Test(blocking, even_if_it_is_full_of_members_that_wait_for_a_turn)
{
	struct chime_pool *pool = GROWING(.queue_capacity = 1, .on_full = CHIME_FULL_BLOCK);
	const chime_id group =
		accepted(chime_group_open(pool, &(struct chime_group){ .max_running = 1 }));
	struct gate gate = { 0 };
	struct record holder = { .run_gate = &gate }, member = { 0 }, other = { 0 };
	struct call submit = CALL(CALL_SCHEDULE, pool, .task = { RECORDED(&other) });

	HOLD_RUN(pool, &holder, .group = group);
	accepted(chime_submit(pool, gate_task, &gate));
	EVENTUALLY(gate.arrived == CORE);
	SCHEDULE(pool, RECORDED(&member), .group = group);
	start_call(&submit);
	ASSERT_THAT(finish_call(&submit), >, 0);
	AWAIT_END(&other, CHIME_COMPLETED, 1);
	ASSERT_EQ(member.runs, 0);
	open_and_finish(&gate, pool);
}
