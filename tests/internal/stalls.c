/* SPDX-License-Identifier: MIT */
/*
 * Races whose windows are too narrow to meet by chance. Each scene is played once for every racy
 * point that another thread passes, with that thread held there while the test makes its move.
 */
#include "stalls.h"

#include <poll.h>

SUITE(stalls);

static _Thread_local bool is_exempt;
static atomic_int points_left;		 /* [any] until a thread is held */
static atomic_int holds;		 /* [any] */
static void (*_Atomic watching)(void);	 /* [any] */
static struct call *_Atomic singled_out; /* [any] */
static struct gate stall;

void chime_chaos(void)
{
	const int saved = errno;
	void (*watcher)(void);

	if (is_exempt)
		return;
	if ((!singled_out || singled_out == call_of_thread) && points_left > 0 &&
	    --points_left == 0) {
		holds++;
		gate_pass(&stall);
	}
	watcher = watching;
	if (watcher) {
		is_exempt = true;
		watcher();
		is_exempt = false;
	}
	errno = saved;
}

struct shard;
void __real_queue_take_arrivals(struct shard *shard);

/* One more point, for a thread that holds the lock to drain the inbox. */
void __wrap_queue_take_arrivals(struct shard *shard)
{
	__real_queue_take_arrivals(shard);
	chime_chaos();
}

void stall_at(int point)
{
	await_quiet();
	stall = (struct gate){ 0 };
	points_left = point;
}

void await_stall(void)
{
	await_quiet();
	points_left = 0;
}

void resume(void)
{
	await_quiet();
	gate_open(&stall);
}

void start_stalled(struct call *call, int point)
{
	stall_at(point);
	start_call(call);
	await_stall();
}

void start_stalled_alone(struct call *call, int point)
{
	singled_out = call;
	start_stalled(call, point);
	singled_out = NULL;
}

int64_t finish_stalled(struct call *call)
{
	resume();
	return finish_call(call);
}

void watch_points(void (*watcher)(void))
{
	watching = watcher;
}

void at_each_point(void (*scene)(int point))
{
	int point = 0;

	is_exempt = true;
	do {
		holds = 0;
		scene(++point);
	} while (holds);
	ASSERT_THAT(point, >, 1);
}

static void assert_a_task_runs_despite_the_stall(struct chime_pool *pool)
{
	atomic_int runs = 0;

	await_stall();
	accepted(chime_submit(pool, count_run, &runs));
	resume();
	EVENTUALLY(runs);
}

static void meet_a_worker_on_its_round(int point, enum chime_clock clock)
{
	struct chime_pool *pool = POOL(.max_workers = 1, .clock = clock);

	accepted(chime_after(pool, HOUR, do_nothing, NULL));
	stall_at(point);
	accepted(chime_submit(pool, do_nothing, NULL));
	assert_a_task_runs_despite_the_stall(pool);
	finish_pool(pool);
}

STALL_TEST(stalls, a_task_reaches_the_only_worker_anywhere_between_two_sleeps)
{
	meet_a_worker_on_its_round(point, CHIME_CLOCK_MONOTONIC);
}

STALL_TEST(stalls, a_task_reaches_a_worker_that_sleeps_by_the_boot_clock)
{
	meet_a_worker_on_its_round(point, CHIME_CLOCK_BOOTTIME);
}

STALL_TEST(stalls, a_retiring_worker_passes_on_the_task_that_counted_on_it)
{
	struct chime_pool *pool = POOL(.core_workers = 2, .max_workers = 2);
	struct gate gate = { 0 };

	occupy_workers(pool, &gate, 2);
	gate_open(&gate);
	stall_at(point);
	ASSERT_EQ(chime_resize(pool, 1, 1), 0);
	assert_a_task_runs_despite_the_stall(pool);
	finish_pool(pool);
}

STALL_TEST(stalls, a_hand_off_is_accepted_though_the_free_worker_retires_meanwhile)
{
	struct chime_pool *pool =
		POOL(.max_workers = 1, .queue_capacity = CHIME_ZERO, .flags = CHIME_PRESTART);
	atomic_int runs = 0;
	struct call call =
		CALL(CALL_SCHEDULE, .pool = pool, .task = { .run = count_run, .arg = &runs });

	start_stalled(&call, point);
	ASSERT_EQ(chime_set_keep_alive(pool, 1, true), 0);
	accepted(finish_stalled(&call));
	EVENTUALLY(runs);
	finish_pool(pool);
}

/* Cancels all of @ids but the last, and has another thread cancel that, which fills the inbox. */
static void start_draining(struct call *call, struct chime_pool *pool, const chime_id *ids,
			   int point)
{
	for (int i = 0; i < INBOX_LIMIT - 1; i++)
		ASSERT_EQ(chime_cancel(pool, ids[i]), 0);
	*call = CALL(CALL_CANCEL, .pool = pool, .id = ids[INBOX_LIMIT - 1]);
	start_stalled(call, point);
}

STALL_TEST(stalls, a_producer_that_drains_calls_back_the_worker_that_it_kept_out)
{
	struct chime_pool *pool = POOL(.clock = CHIME_CLOCK_MANUAL, .max_workers = 1, .shards = 1);
	struct gate gate = { 0 };
	chime_id ids[INBOX_LIMIT];
	struct call call;

	/* The worker finds them all at once, and so near that it puts them in the heap. */
	occupy_workers(pool, &gate, 1);
	for (int i = 0; i < INBOX_LIMIT; i++)
		ids[i] = accepted(chime_after(pool, 1, do_nothing, NULL));
	accepted(chime_after(pool, 0, do_nothing, NULL));
	gate_open(&gate);
	await_quiet();
	start_draining(&call, pool, ids, point);
	assert_a_task_runs_despite_the_stall(pool);
	ASSERT_EQ(finish_call(&call), 0);
	finish_pool(pool);
}

STALL_TEST(stalls, the_next_deadline_is_never_late_while_the_inbox_is_drained)
{
	struct chime_pool *pool = MANUAL_POOL(.shards = 1);
	chime_id ids[INBOX_LIMIT];
	struct call call;

	accepted(chime_after(pool, HOUR, do_nothing, NULL));
	for (int i = 0; i < INBOX_LIMIT; i++)
		ids[i] = accepted(chime_submit(pool, do_nothing, NULL));
	start_draining(&call, pool, ids, point);
	ASSERT_THAT(chime_next_deadline(pool), <=, HOUR);
	ASSERT_EQ(finish_stalled(&call), 0);
	ASSERT_THAT(chime_next_deadline(pool), <=, HOUR);
	finish_pool(pool);
}

STALL_TEST(stalls, a_slow_producer_does_not_put_off_the_descriptor)
{
	struct chime_pool *pool = POOL(.max_workers = CHIME_ZERO, .shards = 1);
	struct pollfd fd = { .fd = chime_fd(pool), .events = POLLIN };
	struct call call =
		CALL(CALL_SCHEDULE, .pool = pool, .task = { .run = do_nothing, .delay = HOUR });

	/* Maps the shard's chunk, which the producer would do holding a mutex. */
	accepted(chime_at(pool, CHIME_FOREVER, do_nothing, NULL));
	start_stalled(&call, point);
	accepted(chime_after(pool, 10 * CHIME_MS, do_nothing, NULL));
	accepted(finish_stalled(&call));
	ASSERT_EQ(poll(&fd, 1, PATIENCE / CHIME_MS), 1);
	finish_pool(pool);
}

static void note_id(void *context, chime_id id, struct chime_task *task)
{
	(void)task;
	*(_Atomic chime_id *)context = id;
}

/* Claiming a timer drains the inbox. */
static void drain(struct chime_pool *pool)
{
	accepted(chime_after(pool, 0, do_nothing, NULL));
	ASSERT_THAT(chime_run(pool, 0, 0), >=, 1);
}

/* The low bits of an id are the number of its slot, and the lowest free slots are taken first. */
static bool is_slot_used_again(struct chime_pool *pool, chime_id id)
{
	for (int i = 0; i < 1024; i++) {
		const chime_id later = accepted(chime_after(pool, HOUR, do_nothing, NULL));

		if (later % CHIME_TASKS_MAX == id % CHIME_TASKS_MAX)
			return true;
	}
	return false;
}

/* Only .decorate can tell another thread the id so early. */
STALL_TEST(stalls, a_task_cancelled_on_its_way_to_the_queue_gives_its_slot_back)
{
	_Atomic chime_id noted = 0;
	struct chime_pool *pool = MANUAL_POOL(.shards = 1, .decorate = note_id, .context = &noted);
	struct call call = CALL(CALL_SCHEDULE, .pool = pool, .task = { .run = do_nothing });
	chime_id id;

	drain(pool);
	start_stalled(&call, point);
	chime_cancel(pool, noted);
	drain(pool);
	id = accepted(finish_stalled(&call));
	drain(pool);
	ASSERT_EQ(is_slot_used_again(pool, id), true);
	finish_pool(pool);
}
