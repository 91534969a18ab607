/* SPDX-License-Identifier: MIT */
/*
 * A second pool, with no workers and no tasks, for .done_on to name. The .done calls that it makes
 * make no calls of their own, so each call on it is one step.
 */
#include <poll.h>

#include "calls.h"

static struct {
	struct chime_pool *pool;
	bool is_asleep; /* since chime_before_wait(), and not yet woken */
	bool may_call;	/* a call that makes .done calls is in progress */
	int calls;
} loop;

static int count_handed_over(void)
{
	int count = 0;

	for_each_node(task)
		count += task->handed_over;
	return count;
}

static bool loop_has_terminated(void)
{
	for_each_node(task)
		if (task->spec.done_on && is_live(task))
			return false;
	return model.loop_is_shut && !count_handed_over();
}

static bool loop_is_needed(void)
{
	return count_handed_over() || loop_has_terminated();
}

static void on_loop_wake(void *context)
{
	require(context == &loop, "the loop's wake was given the wrong context");
	require(loop.is_asleep, "the loop was woken, and was not asleep");
	loop.is_asleep = false;
}

void loop_open(void)
{
	const struct chime_config config = {
		.max_workers = CHIME_ZERO,
		.clock = CHIME_CLOCK_MANUAL,
		.max_tasks = 1, /* which must not limit the .done calls */
		.context = &loop,
		.wake = on_loop_wake,
	};

	loop.is_asleep = model.loop_is_shut = false;
	require_equal(chime_create(&config, &loop.pool), 0);
}

struct chime_pool *loop_pool(void)
{
	return loop.pool;
}

/* ---- The .done calls ----------------------------------------------------- */

/* A drop is seen only some time after it happens, so only the other ends have a known place. */
static void check_turn(const struct task *task)
{
	for_each_node(other) {
		bool is_first = other->ended_at < task->ended_at && task->end != CHIME_DROPPED &&
				!ended_together(other, task);

		require(!other->handed_over || !other->spec.done ||
				(!is_first && !is_inside(other, task)),
			"that came before the .done of %s %d", kind_of(other), other->number);
	}
}

void loop_note_done(struct task *task, chime_id id, enum chime_state end, int result)
{
	trace("done of %s %d, on the loop", kind_of(task), task->number);
	require(loop.may_call, "that came from a call that makes none");
	require(task->handed_over, "task %d has not ended, or has had its .done", task->number);
	check_turn(task);
	observe_id(task, id);
	observe_end(task, end);
	observe_result(task, result);
	task->handed_over = false;
	loop.calls++;
}

static void begin_calls(void)
{
	loop.may_call = true;
	loop.calls = 0;
}

/* Those with no .done leave no trace, and which of them went first makes no difference. */
static void end_calls(int count)
{
	loop.may_call = false;
	for_each_node(task) {
		if (task->handed_over && !task->spec.done && loop.calls < count) {
			task->handed_over = false;
			loop.calls++;
		}
	}
	require_equal(loop.calls, count);
}

/* ---- Calls on the loop --------------------------------------------------- */

static void run_loop(void)
{
	int limit = (int)script_below(4), want = count_handed_over();
	bool was_over = loop_has_terminated();

	if (limit && limit < want)
		want = limit;
	trace("run the loop, limit %d", limit);
	loop.is_asleep = false;
	begin_calls();
	require_equal(chime_run(loop.pool, 0, limit), was_over ? -ESHUTDOWN : want);
	end_calls(want);
}

static void wait_in_loop(void)
{
	trace("before_wait on the loop");
	require_equal(chime_before_wait(loop.pool), loop_is_needed() ? 0 : CHIME_FOREVER);
	loop.is_asleep = !loop_is_needed();
}

static void poll_loop(void)
{
	struct pollfd watch = { .fd = chime_fd(loop.pool), .events = POLLIN };

	trace("poll the loop");
	require_equal(poll(&watch, 1, 0), loop_is_needed());
}

/* Makes the calls that have been handed over. Later ones are made as if there were no .done_on. */
static void stop_loop(bool destroy)
{
	int count = count_handed_over();

	trace("%s the loop", destroy ? "destroy" : "shutdown_now on");
	model.loop_is_shut = true;
	begin_calls();
	require_equal(
		destroy ? chime_destroy(loop.pool) : chime_shutdown_now(loop.pool, NULL, NULL), 0);
	end_calls(count);
	for_each_node(task)
		task->spec.done_on = NULL;
}

void loop_close(void)
{
	stop_loop(true);
	loop.pool = NULL;
}

static void end_loop(void)
{
	unsigned int way = script_below(4);

	if (way == 0 || loop_has_terminated()) {
		loop_close();
		loop_open();
	} else if (way == 1) {
		stop_loop(false);
	} else {
		trace("shutdown on the loop");
		model.loop_is_shut = true;
		require_equal(chime_shutdown(loop.pool, 0), 0);
	}
}

void call_loop(void)
{
	static void (*const calls[])(void) = { run_loop,     run_loop,	run_loop, wait_in_loop,
					       wait_in_loop, poll_loop, end_loop };

	require(!loop.is_asleep || !loop_is_needed(), "the loop was not woken");
	require_equal(chime_await_termination(loop.pool, 0),
		      loop_has_terminated() ? 0 : -ETIMEDOUT);
	SCRIPT_PICK(calls)();
}
