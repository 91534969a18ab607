/* SPDX-License-Identifier: MIT */
/* The calls that drive a pool and shut it down. */
#include <poll.h>

#include "calls.h"

/* ---- Coming to rest ------------------------------------------------------ */

static bool is_terminated(void)
{
	return model_finished() && !top;
}

static bool pool_is_needed(void)
{
	return (top ? order_find_due(UINT64_MAX) : order_find_any_due()) || is_terminated();
}

static void require_no_callback_owed(void)
{
	for_each_node(node)
		require(node->stage != CLOSING || (done_needs_turn(node) && turn_holder(node)),
			"%s %d is owed its .done", kind_of(node), node->number);
	require_stops_called();
	if (model.config.terminated && !top)
		require_equal(terminations, model_finished());
}

static void require_none_due(const struct task *due)
{
	if (due)
		trace_fail("%s %d is due, and did not run", kind_of(due), due->number);
}

static void advance(int64_t duration)
{
	struct frame call = { .kind = IN_ADVANCE, .target = time_add(model.now, duration) };
	int got;

	frame_push(&call);
	baton_give();
	got = chime_advance(pool, duration);
	baton_take();
	require_equal(got, 0);
	observe(NULL);
	require_equal(chime_now(pool), call.target);
	order_move_clock(call.target);
	require_none_due(order_find_any_due());
	require_cancels_complete(NULL);

	/* The worker may be the one that terminates the pool, just after its last task. */
	if (model_has_worker() && model_finished()) {
		baton_give();
		got = chime_await_termination(pool, CHIME_FOREVER);
		baton_take();
		require_equal(got, 0);
	}
	frame_pop();
	require_no_callback_owed();
}

/* A worker starts at once on what an outermost call has made due, and so must go first. */
void call_end(void)
{
	bool worker_next = model_has_worker() && !top->below;

	if (!worker_next)
		observe(NULL);
	frame_pop();
	if (worker_next) {
		advance(0);
		return;
	}
	require(top || !model.is_asleep || !pool_is_needed(), "the pool was not woken");
	require_no_callback_owed();
}

/* ---- Running ------------------------------------------------------------- */

void call_advance(void)
{
	int64_t duration = pick_duration();

	/* It would wait for a callback that is waiting for this thread. */
	if (top && !in_callback(NULL))
		return;
	trace("advance %" PRId64 " from %" PRId64, duration, model.now);
	if (top)
		require_equal(chime_advance(pool, duration), -EDEADLK);
	else
		advance(duration);
}

static int64_t before_wait(void)
{
	int64_t got = chime_before_wait(pool);

	trace("before_wait = %" PRId64, got);
	model.is_asleep |= got > 0 && model.config.wake;
	return got;
}

/* Real time brings nothing due here. What was cancelled or moved can cost a needless turn. */
void call_before_wait(void)
{
	int64_t got;

	if (top)
		return;
	got = before_wait();
	if (model_has_worker())
		require_equal(got, -EINVAL);
	else
		require(!got || (got == CHIME_FOREVER && !pool_is_needed()), "that is wrong");
}

/* A group's timeout counts as a task, even after a cancel, and so does a .done left to the pool. */
static int count_due_groups(uint64_t since)
{
	int count = 0;

	for_each_group(group)
		if (group->base <= model.now && (is_live(group) || group->left_at > since))
			count += 1 + group->as_group.is_posted;
	return count;
}

/* A shutdown closes groups unseen, so a group's end could not be told from its timeout. */
static bool run_is_in_doubt(void)
{
	for_each_group(group)
		if (group_has_timeout(group) && shutdown_in_progress())
			return true;
	return false;
}

/*
 * Whether the first turn of a chime_run() will find a task to run. The .done of one that it ends
 * unrun could take the others away, and a call that waits would then go on to another turn.
 */
static bool run_may_wait(void)
{
	for_each_task(task)
		if (task->stage == PENDING && (is_doomed(task) || task->fate != SAFE))
			return false;
	for_each_group(group)
		if (group_is_due(group) && !group_is_empty(group))
			return false;
	return pool_is_needed();
}

static void check_rest(void)
{
	for_each_node(node)
		if (node->stage == PENDING)
			return;
	require_equal(chime_next_deadline(pool), CHIME_FOREVER);
	if (loop_pool() && !is_terminated())
		require_equal(before_wait(), CHIME_FOREVER);
}

void call_run(void)
{
	struct frame call = { .kind = IN_CHIME_RUN };
	int limit = (int)script_below(4);
	bool finished = model_finished();
	int64_t timeout = run_may_wait() ? CHIME_FOREVER : 0;
	int got;

	trace("run, limit %d", limit);
	if (model_has_worker()) {
		require_equal(chime_run(pool, 0, limit), -EINVAL);
		return;
	}
	if (run_is_in_doubt())
		return;
	frame_push(&call);
	model.last_chime_run = call.began;
	model.loop_thread = this_thread;
	model.is_asleep = false;
	got = chime_run(pool, timeout, limit);
	trace("= %d", got);
	call_end();

	/* Inside the terminated hook, either answer is right. */
	if ((finished && (!top || got)) || (got < 0 && !call.runs && model_finished()))
		require_equal(got, -ESHUTDOWN);
	else
		require(got >= call.runs && got <= call.runs + count_due_groups(call.began),
			"it ran %d", call.runs);
	require(!limit || got <= limit, "it ran more than its limit");
	if (!limit || got < limit)
		require_none_due(order_find_due(call.began));
	if (!top)
		check_rest();
}

void call_next_deadline(void)
{
	int64_t got = chime_next_deadline(pool);

	trace("next_deadline = %" PRId64, got);
	require(got >= 0, "that is an error");
	for_each_task(task)
		require(task->stage != PENDING || task->fate != SAFE || got <= model.now ||
				(task->timer && got <= task->latest) || is_doomed(task) ||
				gate_holds_back(task) || may_be_set_aside(task) ||
				(top && !turn_is_granted(task)),
			"task %d is due before that", task->number);
	for_each_group(group)
		require(!group_has_timeout(group) || got <= group->base ||
				model.phase == CHIME_STOPPING,
			"group %d times out before that", group->number);
	for_each_node(node)
		require(!node->gate_asked_at || got <= gate_opens_at(node->group) ||
				is_doomed(node) || model.phase == CHIME_STOPPING,
			"%s %d may start before that", kind_of(node), node->number);
}

void call_fd(void)
{
	struct pollfd watch = { .fd = chime_fd(pool), .events = POLLIN };

	trace("poll chime_fd");
	if (model_has_worker()) {
		require_equal(watch.fd, -EINVAL);
		return;
	}
	require(watch.fd >= 0, "chime_fd() returned %d", watch.fd);
	if (!top && pool_is_needed())
		require_equal(poll(&watch, 1, 0), 1);
}

/* ---- Shutting down ------------------------------------------------------- */

/* Ends the call on top of the stack. */
static void end_shutdown(void)
{
	observe(NULL);
	for_each_group(group) {
		require(group->stage != PENDING || !group_is_empty(group), "group %d has not ended",
			group->number);
		group->as_group.is_closed = true;
	}
	call_end();
}

/* Returns false if it made no call. */
static bool shut_down(unsigned int flags)
{
	struct frame call = { .kind = IN_SHUTDOWN };

	if (!may_free_work() || drain_is_in_doubt())
		return false;
	trace("shutdown, flags %#x", flags);
	model_shutdown(flags);
	frame_push(&call);
	require_equal(chime_shutdown(pool, flags), 0);
	end_shutdown();
	return true;
}

static void shut_down_now(bool take_back)
{
	struct frame call = { .kind = IN_SHUTDOWN, .takes_back = take_back };
	bool was_halted = model.is_halted;
	int64_t got;

	trace("shutdown_now%s", take_back ? ", taking tasks back" : "");
	model_shutdown_now();
	if (take_back)
		note_take_back();
	frame_push(&call);
	got = chime_shutdown_now(pool, take_back ? on_take_back : NULL, &model);
	model.is_halted = was_halted;
	end_shutdown();
	require(got >= call.drops && got <= call.drops + call.drops_in_doubt,
		"it returned %" PRId64 ", and dropped %d", got, call.drops);
}

static void require_none_doomed(void)
{
	for_each_task(task) {
		if (task->stage != PENDING)
			continue;
		require(task->fate != MUST_DROP, "task %d was not dropped", task->number);
		task->fate = SAFE;
	}
}

void call_shutdown(void)
{
	if (top && !may_free_work())
		return;
	if (script_one_in(4))
		shut_down_now(script_one_in(2));
	else if (!shut_down(script_below((CHIME_DROP_DELAYED | CHIME_KEEP_PERIODIC) + 1)))
		return;
	if (!shutdown_in_progress())
		require_none_doomed();
}

static struct task *find_stopped_and_due(uint64_t armed_before)
{
	for_each_task(task)
		if (task->stage == PENDING && task->suspended && task->cancelled &&
		    task->armed_at < armed_before && !outermost_limit(task) &&
		    (!task->timer || task->latest <= model_due_now()))
			return task;
	return NULL;
}

/* With no workers, it runs the tasks that have been asked to stop. */
void call_await(void)
{
	struct frame call = { .kind = IN_AWAIT };
	int got;

	trace("await_termination");
	if (in_callback(NULL)) {
		require_equal(chime_await_termination(pool, 0), -EDEADLK);
		require_equal(chime_destroy(pool), -EDEADLK);
		return;
	}
	frame_push(&call);
	got = chime_await_termination(pool, 0);
	call_end();
	require_equal(got, is_terminated() ? 0 : -ETIMEDOUT);
	if (!top)
		require_none_due(find_stopped_and_due(call.began));
}

void call_destroy(void)
{
	struct frame call = { .kind = IN_DESTROY };
	int got;

	wake_the_stopped();
	trace("destroy");
	model_shutdown_now();
	frame_push(&call);
	baton_give();
	got = chime_destroy(pool);
	baton_take();
	require_equal(got, 0);
	model.sighting = ++model.ticks;
	for_each_task(task)
		if (task->stage == PENDING) {
			require(!task->suspended, "task %d was not run", task->number);
			observe_removal(task, 0);
		}
	for_each_group(group)
		model_close_group(group);
	frame_pop();
	require_no_callback_owed();
}
