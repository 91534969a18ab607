/* SPDX-License-Identifier: MIT */
/*
 * For ThreadSanitizer. Each correct scene passes plain memory between threads in a way that the
 * guide allows. Given the name of a race, it plays that instead. The program's own atomics are
 * relaxed, and the workers start first, so that nothing but chime orders the threads.
 */
#define _GNU_SOURCE
#include <chime.h>
#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <stdatomic.h>
#include <string.h>
#include <unistd.h>

#include "check.h"

#define WORKERS 3
#define HOUR (3600 * CHIME_SEC)
#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

static struct chime_pool *pool, *loop;
static long data;
static atomic_int steps;

static void step(void)
{
	atomic_fetch_add_explicit(&steps, 1, memory_order_relaxed);
}

static void await_steps(int count)
{
	while (atomic_load_explicit(&steps, memory_order_relaxed) < count)
		usleep(100);
}

static int touch(void *arg)
{
	++*(long *)arg;
	step();
	return 0;
}

static void touch_at_end(void *arg, chime_id id, enum chime_state end, int result)
{
	(void)id, (void)end, (void)result;
	touch(arg);
}

static void free_at_end(void *arg, chime_id id, enum chime_state end, int result)
{
	(void)id, (void)end, (void)result;
	free(arg);
}

/* .run and .arg default to touching the data. */
#define SCHEDULE(...) schedule((struct chime_task){ __VA_ARGS__ })

static chime_id schedule(struct chime_task task)
{
	chime_id id;

	task.run = task.run ? task.run : touch;
	task.arg = task.arg ? task.arg : &data;
	id = chime_schedule(pool, &task);
	CHECK(id > 0);
	return id;
}

static void on_another_thread(void *(*body)(void *), void (*meanwhile)(void))
{
	pthread_t thread;

	CHECK(!pthread_create(&thread, NULL, body, NULL));
	meanwhile();
	CHECK(!pthread_join(thread, NULL));
}

/* ---- Correct ------------------------------------------------------------- */

static void waiting(void)
{
	for (int i = 0; i < 50; i++) {
		const chime_id id =
			SCHEDULE(.delay = i % 2, .done = touch_at_end, .flags = CHIME_KEEP);

		CHECK(chime_wait(pool, id, HOUR, NULL) == CHIME_COMPLETED);
		CHECK(!chime_release(pool, id));
		data++;
	}
}

static void querying(void)
{
	struct chime_status status;
	chime_id id = SCHEDULE(.flags = CHIME_KEEP);

	while (!chime_query(pool, id, &status) && status.state != CHIME_COMPLETED)
		usleep(100);
	data++;
	id = SCHEDULE(.done = touch_at_end);
	while (chime_query(pool, id, &status) != -ENOENT)
		usleep(100);
	data++;
}

static void repeating_and_cancelling(void)
{
	const chime_id id = SCHEDULE(.period = 20 * CHIME_US, .done = touch_at_end);

	await_steps(100);
	CHECK(chime_cancel_sync(pool, id) >= 0);
	data++;
}

static void cancelling_too_late(void)
{
	const chime_id id = SCHEDULE(.delay = 1);

	await_steps(1);
	while (chime_cancel(pool, id) != -ENOENT)
		usleep(100);
	data++;
}

static void resetting(void)
{
	const chime_id one = SCHEDULE(.delay = CHIME_FOREVER, .flags = CHIME_KEEP);
	const chime_id other = SCHEDULE(.delay = CHIME_FOREVER);

	data++;
	CHECK(!chime_reset(pool, one, 0) && chime_wait(pool, one, HOUR, NULL) == CHIME_COMPLETED);
	data++;
	CHECK(!chime_expedite(pool, other, 0));
	await_steps(2);
}

static int touch_once_stopped(void *arg)
{
	step();
	while (!chime_stop_requested())
		usleep(100);
	return touch(arg);
}

static int touch_once_woken(void *arg)
{
	step();
	CHECK(chime_sleep(HOUR) == -ECANCELED);
	return touch(arg);
}

static void stopping(void)
{
	const chime_id id = SCHEDULE(.run = touch_once_stopped);

	await_steps(1);
	data++;
	CHECK(chime_cancel_sync(pool, id) == 1);
	SCHEDULE(.run = touch_once_woken);
	await_steps(3);
	data++;
	CHECK(!chime_shutdown_now(pool, NULL, NULL));
}

static void draining(void)
{
	for (int i = 0; i < 20000; i++)
		SCHEDULE(.arg = calloc(1, sizeof(long)), .done = free_at_end, .delay = i % 2);
	SCHEDULE(.delay = CHIME_MS);
	CHECK(!chime_shutdown(pool, 0) && !chime_await_termination(pool, HOUR));
	data++;
}

static void coming_back(void)
{
	struct pollfd watch = { .fd = chime_fd(loop), .events = POLLIN };

	for (int i = 0; i < 200; i++)
		SCHEDULE(.arg = calloc(1, sizeof(long)), .done = free_at_end, .done_on = loop);
	SCHEDULE(.done = touch_at_end, .done_on = loop);
	CHECK(!chime_shutdown(loop, 0));
	while (chime_run(loop, 0, 0) != -ESHUTDOWN)
		CHECK(poll(&watch, 1, -1) == 1);
	data++;
}

static void coming_back_to_workers(void)
{
	const struct chime_task task = {
		.run = touch, .arg = &data, .done = touch_at_end, .done_on = pool
	};

	CHECK(chime_schedule(loop, &task) > 0 && chime_run(loop, 0, 0) == 1);
	await_steps(2);
}

static void *schedule_far(void *unused)
{
	data++;
	SCHEDULE(.delay = HOUR, .done = touch_at_end, .done_on = loop);
	step();
	return unused;
}

static void touch_taken_back(void *context, const struct chime_task *task)
{
	(void)context;
	touch(task->arg);
}

static void take_it_back(void)
{
	await_steps(1);
	CHECK(chime_shutdown_now(pool, touch_taken_back, NULL) == 1);
}

static void taking_back(void)
{
	on_another_thread(schedule_far, take_it_back);
}

static void advancing(void)
{
	for (int i = 1; i <= 20; i++)
		SCHEDULE(.delay = i);
	for (int i = 0; i < 2; i++) {
		data++;
		CHECK(!chime_advance(pool, 10));
	}
	data++;
}

static chime_id open_group(struct chime_group group)
{
	const chime_id id = chime_group_open(pool, &group);

	CHECK(id > 0);
	return id;
}

static void close_and_await(chime_id group)
{
	CHECK(!chime_group_close(pool, group));
	CHECK(chime_wait(pool, group, HOUR, NULL) == CHIME_COMPLETED);
}

/* Runs and .done calls, of an inner group too, and those of this thread's cancels. */
static void taking_turns(void)
{
	const chime_id outer = open_group((struct chime_group){
		.done = touch_at_end, .arg = &data, .max_running = 1, .flags = CHIME_KEEP });
	const chime_id inner = open_group(
		(struct chime_group){ .done = touch_at_end, .arg = &data, .group = outer });
	const chime_id ticker = SCHEDULE(.period = 100 * CHIME_US, .group = outer);

	for (int i = 0; i < 300; i++) {
		SCHEDULE(.delay = i % 2, .done = touch_at_end, .group = i % 3 ? outer : inner);
		chime_cancel(pool, SCHEDULE(.delay = HOUR, .done = touch_at_end, .group = outer));
	}
	CHECK(!chime_group_close(pool, inner) && chime_cancel_sync(pool, ticker) >= 0);
	close_and_await(outer);
	data++;
}

#define PARTS 50

static void free_parts(void *arg, chime_id id, enum chime_state end, int result)
{
	long *parts = arg;

	(void)id, (void)end, (void)result;
	for (int i = 0; i < PARTS; i++)
		CHECK(parts[i] == 2);
	free(parts);
	step();
}

static void end_group_on(struct chime_pool *from, struct chime_pool *done_on)
{
	long *parts = calloc(PARTS, sizeof(*parts));
	const struct chime_group spec = { .done = free_parts, .arg = parts, .done_on = done_on };
	struct chime_task task = { .run = touch, .done = touch_at_end, .done_on = done_on };

	task.group = chime_group_open(from, &spec);
	for (int i = 0; i < PARTS; i++) {
		task.arg = &parts[i];
		CHECK(chime_schedule(from, &task) > 0);
	}
	CHECK(!chime_group_close(from, task.group));
}

static void ending_a_group(void)
{
	end_group_on(pool, NULL);
	await_steps(2 * PARTS + 1);
}

static void ending_a_group_on_workers(void)
{
	end_group_on(loop, pool);
	CHECK(chime_run(loop, 0, 0) == PARTS);
	await_steps(2 * PARTS + 1);
}

/* The members run side by side, and only chime_group_next() says that one has ended. */
static void taking_results(void)
{
	const chime_id group = open_group((struct chime_group){ .flags = CHIME_KEEP });
	static long parts[PARTS];
	chime_id ids[PARTS], id;

	for (int i = 0; i < PARTS; i++)
		ids[i] = SCHEDULE(.arg = &parts[i], .flags = CHIME_KEEP, .group = group);
	while ((id = chime_group_next(pool, group, HOUR)) > 0)
		for (int i = 0; i < PARTS; i++)
			CHECK(ids[i] != id || parts[i]++ == 1);
	CHECK(id == -ENOENT);
}

static void stopping_a_group(void)
{
	const chime_id outer = open_group((struct chime_group){ 0 });

	SCHEDULE(.run = touch_once_stopped,
		 .group = open_group((struct chime_group){ .group = outer }));
	await_steps(1);
	data++;
	CHECK(chime_cancel_sync(pool, outer) >= 0);
	data++;
}

static void touch_to_stop(void *arg)
{
	touch(arg);
}

static int touch_around_a_hook(void *arg)
{
	++*(long *)arg;
	CHECK(!chime_on_stop(touch_to_stop, arg));
	step();
	await_steps(2);
	CHECK(!chime_on_stop(NULL, NULL));
	return touch(arg);
}

static void interrupting(void)
{
	const chime_id id = SCHEDULE(.run = touch_around_a_hook);

	await_steps(1);
	CHECK(chime_cancel(pool, id) == -EBUSY);
	await_steps(3);
}

static int touch_and_suspend(void *arg)
{
	const long runs = ++*(long *)arg;

	step();
	return runs < 20 ? chime_suspend(CHIME_FOREVER) : 0;
}

/* Each run sees what the one before wrote, on whichever worker. */
static void suspending(void)
{
	const chime_id id =
		SCHEDULE(.run = touch_and_suspend, .arg = &(long){ 0 }, .flags = CHIME_KEEP);

	while (!chime_resume(pool, id))
		usleep(50);
	CHECK(chime_wait(pool, id, HOUR, NULL) == CHIME_COMPLETED);
}

/* Its second run touches the data. The first may linger until the second step. */
static int touch_once_resumed(void *lingers)
{
	static atomic_bool suspended;

	if (atomic_exchange_explicit(&suspended, false, memory_order_relaxed))
		return touch(&data);
	atomic_store_explicit(&suspended, true, memory_order_relaxed);
	step();
	await_steps(*(bool *)lingers ? 2 : 1);
	return chime_suspend(CHIME_FOREVER);
}

static void await_suspension(chime_id id)
{
	struct chime_status status;

	await_steps(1);
	while (!chime_query(pool, id, &status) && status.state != CHIME_PENDING)
		usleep(100);
}

static chime_id suspend_a_task(chime_id group)
{
	static bool lingers = false;
	const chime_id id = SCHEDULE(.run = touch_once_resumed, .arg = &lingers, .group = group);

	await_suspension(id);
	return id;
}

static void resuming(void)
{
	const chime_id id = suspend_a_task(0);

	data++;
	CHECK(!chime_resume(pool, id));
	await_steps(2);
}

static void resuming_during_the_run(void)
{
	static bool lingers = true;
	const chime_id id = SCHEDULE(.run = touch_once_resumed, .arg = &lingers);

	await_steps(1);
	data++;
	CHECK(!chime_resume(pool, id));
	step();
	await_steps(3);
}

static void resuming_before_the_run(void)
{
	const chime_id id = SCHEDULE(.delay = CHIME_FOREVER, .flags = CHIME_SUSPENDED);

	data++;
	CHECK(!chime_resume(pool, id));
	await_steps(1);
}

static void stopping_the_suspended(void)
{
	const chime_id group = open_group((struct chime_group){ 0 });

	suspend_a_task(group);
	data++;
	CHECK(chime_cancel_sync(pool, group) >= 0);
	data++;
}

static void starting_one_at_a_time(void)
{
	const chime_id group =
		open_group((struct chime_group){ .max_active = CHIME_ZERO, .flags = CHIME_KEEP });

	for (int i = 0; i < 100; i++)
		SCHEDULE(.delay = i % 2, .done = touch_at_end, .group = group);
	data++;
	CHECK(!chime_group_set_limits(pool, group,
				      &(struct chime_group){ .max_active = 1, .interval = 1000 }));
	close_and_await(group);
	data++;
}

static void touch_at_stall(void *context, chime_id id)
{
	struct chime_status status;

	if (id && !chime_query(pool, id, &status))
		touch(context);
}

static int await_a_step(void *unused)
{
	(void)unused;
	await_steps(1);
	return 0;
}

static void stalling(void)
{
	const struct chime_config config = { .context = &data,
					     .on_stall = touch_at_stall,
					     .stall_after = 1 };

	CHECK(!chime_destroy(pool));
	data++;
	CHECK(!chime_create(&config, &pool));
	SCHEDULE(.run = await_a_step);
	await_steps(1);
}

static int await_three_steps(void *unused)
{
	(void)unused;
	await_steps(3);
	return 0;
}

/* The hook is called on a thread that neither started the run nor asked it to stop. */
static void timing_out(void)
{
	const chime_id group = open_group((struct chime_group){ .timeout = HOUR });

	for (int i = 0; i < WORKERS - 1; i++)
		SCHEDULE(.run = await_three_steps);
	SCHEDULE(.run = touch_around_a_hook, .group = group);
	await_steps(1);
	CHECK(!chime_reset(pool, group, 0));
	await_steps(3);
}

/* It waits for the other piece to begin, so a worker must have taken that. */
static int touch_beside(void *arg)
{
	step();
	await_steps(2);
	return touch(arg);
}

static int sum_tree(void *arg)
{
	long *size = arg, left = *size / 2, right = *size - left;

	if (*size == 1)
		return usleep(20);
	CHECK(!chime_fork_join(pool, sum_tree, &left, sum_tree, &right));
	*size = left + right;
	return 0;
}

static void forking(void)
{
	long other = data++;

	CHECK(!chime_fork_join(pool, touch_beside, &other, touch_beside, &data));
	CHECK(data == other + 1);
	data = 200;
	CHECK(chime_wait(pool, SCHEDULE(.run = sum_tree, .flags = CHIME_KEEP), HOUR, NULL) > 0);
	CHECK(!sum_tree(&data) && data == 200);
}

static int touch_parts(void *arg, size_t from, size_t to)
{
	for (long *parts = arg; from < to; from++)
		touch_beside(&parts[from]);
	return 0;
}

static void looping(void)
{
	for (int round = 0; round < 10; round++) {
		long parts[PARTS] = { 0 };

		atomic_store_explicit(&steps, 0, memory_order_relaxed);
		CHECK(!chime_parallel_for(pool, PARTS, touch_parts, parts));
		for (int i = 0; i < PARTS; i++)
			CHECK(parts[i] == 1);
	}
}

static int read_once_stopped(void *arg)
{
	step();
	while (!chime_stop_requested())
		usleep(100);
	return *(long *)arg > 0 ? 0 : -EINVAL;
}

static int fork_and_read(void *arg)
{
	return chime_fork_join(pool, read_once_stopped, arg, read_once_stopped, arg);
}

/* Each piece sees what the canceller wrote, on whichever thread. */
static void stopping_pieces(void)
{
	const chime_id id = SCHEDULE(.run = fork_and_read, .flags = CHIME_KEEP);

	await_steps(2);
	data++;
	CHECK(chime_cancel(pool, id) == -EBUSY);
	CHECK(chime_wait(pool, id, HOUR, NULL) == CHIME_COMPLETED);
}

static void going_idle(void)
{
	static long parts[PARTS];

	for (int round = 0; round < 10; round++) {
		for (int i = 0; i < PARTS; i++)
			SCHEDULE(.arg = &parts[i], .done = touch_at_end);
		CHECK(!chime_wait_idle(pool, HOUR));
		for (int i = 0; i < PARTS; i++)
			CHECK(parts[i] == 2 * (round + 1));
	}
}

static void *open_and_close_descriptors(void *unused)
{
	struct chime_pool *own;

	CHECK(!chime_create(&(struct chime_config){ .max_workers = CHIME_ZERO }, &own));
	CHECK(chime_fd(own) >= 0 && !chime_destroy(own));
	step();
	return unused;
}

static void take_their_numbers(void)
{
	int ends[2][2];

	await_steps(1);
	CHECK(!pipe(ends[0]) && !pipe(ends[1]));
	for (int i = 0; i < 4; i++)
		CHECK(!close(ends[i / 2][i % 2]));
}

/* A descriptor that was not seen to be closed would seem to race with the next of its number. */
static void reusing_descriptors(void)
{
	on_another_thread(open_and_close_descriptors, take_their_numbers);
}

/* ---- Racy ---------------------------------------------------------------- */

static int touch_second(void *arg)
{
	await_steps(1);
	return touch(arg);
}

static void after_scheduling(void)
{
	SCHEDULE(.run = touch_second);
	touch(&data);
	await_steps(2);
}

static int hold_worker_and_touch(void *arg)
{
	step();
	await_steps(2);
	return touch(arg);
}

static void between_tasks(void)
{
	SCHEDULE(.run = hold_worker_and_touch);
	await_steps(1);
	SCHEDULE(.delay = 1);
	await_steps(3);
}

/* A limit above 1 orders nothing between the members that run side by side. */
static void between_members(void)
{
	const chime_id group = open_group((struct chime_group){ .max_running = 2 });

	SCHEDULE(.run = hold_worker_and_touch, .group = group);
	await_steps(1);
	SCHEDULE(.group = group);
	await_steps(3);
}

/* Another task's end says nothing of this one's. */
static void before_the_end(void)
{
	static long other;

	SCHEDULE(.run = touch_second);
	CHECK(chime_wait(pool, SCHEDULE(.arg = &other, .flags = CHIME_KEEP), HOUR, NULL) > 0);
	await_steps(2);
	data++;
}

static void *run_the_loop(void *unused)
{
	await_steps(2);
	CHECK(chime_run(loop, HOUR, 1) == 1);
	return unused;
}

/* A wait does not wait for a .done that has been handed over. */
static void touch_after_the_wait(void)
{
	const chime_id id = SCHEDULE(.done = touch_at_end, .done_on = loop, .flags = CHIME_KEEP);

	CHECK(chime_wait(pool, id, HOUR, NULL) == CHIME_COMPLETED);
	touch(&data);
}

static void after_handing_over(void)
{
	on_another_thread(run_the_loop, touch_after_the_wait);
}

/* A resume orders only what came before it. */
static void after_resuming(void)
{
	CHECK(!chime_resume(pool, suspend_a_task(0)));
	await_steps(2);
	data++;
}

static void between_pieces(void)
{
	CHECK(!chime_fork_join(pool, touch_beside, &data, touch_beside, &data));
}

static int touch_data(void *unused, size_t from, size_t to)
{
	(void)unused, (void)from, (void)to;
	return touch_beside(&data);
}

static void between_ranges(void)
{
	CHECK(!chime_parallel_for(pool, 2, touch_data, NULL));
}

/* ---- Playing ------------------------------------------------------------- */

static void note_start(void *context)
{
	(void)context;
	step();
}

static void play(void (*scene)(void), enum chime_clock clock)
{
	const struct chime_config config = { .core_workers = WORKERS,
					     .flags = CHIME_PRESTART,
					     .clock = clock,
					     .worker_start = note_start };

	atomic_store_explicit(&steps, 0, memory_order_relaxed);
	CHECK(!chime_create(&config, &pool));
	CHECK(!chime_create(&(struct chime_config){ .max_workers = CHIME_ZERO }, &loop));
	await_steps(config.core_workers);
	atomic_store_explicit(&steps, 0, memory_order_relaxed);
	scene();
	CHECK(!chime_destroy(loop) && !chime_destroy(pool));
	data++;
}

int main(int argc, char **argv)
{
	static void (*const correct[])(void) = {
		waiting,
		querying,
		repeating_and_cancelling,
		cancelling_too_late,
		resetting,
		stopping,
		draining,
		coming_back,
		coming_back_to_workers,
		taking_back,
		taking_turns,
		ending_a_group,
		ending_a_group_on_workers,
		taking_results,
		stopping_a_group,
		interrupting,
		suspending,
		resuming,
		resuming_during_the_run,
		resuming_before_the_run,
		stopping_the_suspended,
		starting_one_at_a_time,
		stalling,
		timing_out,
		forking,
		looping,
		stopping_pieces,
		going_idle,
		reusing_descriptors,
	};
	static const struct {
		const char *name;
		void (*scene)(void);
	} races[] = {
		{ "after-scheduling", after_scheduling },     { "between-tasks", between_tasks },
		{ "between-members", between_members },	      { "before-the-end", before_the_end },
		{ "after-handing-over", after_handing_over }, { "after-resuming", after_resuming },
		{ "between-pieces", between_pieces },	      { "between-ranges", between_ranges },
	};

	if (argc > 1) {
		for (size_t i = 0; i < COUNT_OF(races); i++)
			if (strcmp(argv[1], races[i].name) == 0)
				play(races[i].scene, CHIME_CLOCK_MONOTONIC);
		return 0;
	}
	for (size_t i = 0; i < COUNT_OF(correct); i++)
		play(correct[i], CHIME_CLOCK_MONOTONIC);
	play(repeating_and_cancelling, CHIME_CLOCK_BOOTTIME);
	play(advancing, CHIME_CLOCK_MANUAL);
	return 0;
}
