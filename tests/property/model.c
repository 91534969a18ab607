/* SPDX-License-Identifier: MIT */
#include "model.h"

#include <errno.h>

#include "trace.h"

struct model model;

int64_t time_add(int64_t time, int64_t duration)
{
	return duration > CHIME_FOREVER - time ? CHIME_FOREVER : time + duration;
}

int64_t model_deadline(int64_t time, bool absolute)
{
	if (time <= 0)
		return model.now;
	return absolute ? time : time_add(model.now, time);
}

/* A resumed task runs even at the end of time, when a timer would be parked. */
int64_t model_due_now(void)
{
	return model.now - (model.now == CHIME_FOREVER);
}

bool model_has_worker(void)
{
	return model.config.max_workers != CHIME_ZERO;
}

/* Whether the pool has no reason left not to terminate. */
bool model_finished(void)
{
	for_each_node(node)
		if (is_live(node))
			return false;
	return model.phase != CHIME_ACCEPTING;
}

bool task_is_gone(const struct task *task)
{
	return task->stage == REFUSED || (task->stage == ENDED && !task->kept);
}

bool task_is_queued(const struct task *task)
{
	return (task->stage == ACCEPTED || task->stage == PENDING) && !task->timer &&
	       (task->route == ROUTE_WAIT || task->route == ROUTE_DISPLACE);
}

bool task_repeats(const struct task *task)
{
	return task->spec.period || (task->spec.flags & CHIME_REUSABLE);
}

/* ---- Admission ----------------------------------------------------------- */

static bool at_max_tasks(void)
{
	int64_t count = 0;

	for_each_task(task)
		count += task->stage >= ACCEPTED && task->stage <= RUNNING;
	return model.config.max_tasks && count >= model.config.max_tasks;
}

/* A task that finds the worker free takes no place. */
static bool queue_is_full(bool worker_free)
{
	int64_t capacity = model.config.queue_capacity;
	int64_t count = -worker_free;

	for_each_task(task)
		count += task_is_queued(task) && !task->gate_asked_at;
	return capacity && count >= (capacity == CHIME_ZERO ? 0 : capacity);
}

static bool overflows(const struct task *task, bool worker_free)
{
	return !task->timer && gate_is_open(task->group) && queue_is_full(worker_free);
}

static int route_overflow(struct task *newcomer)
{
	switch (model.config.on_full) {
	case CHIME_FULL_RUN_HERE:
		if (!turn_is_free(newcomer))
			return -EAGAIN;
		newcomer->route = ROUTE_RUN_HERE;
		turn_request(newcomer);
		turn_hold(newcomer);
		return 0;
	case CHIME_FULL_DROP_NEW:
		newcomer->route = ROUTE_DROP;
		newcomer->timer = newcomer->suspended;
		return 0;
	case CHIME_FULL_DROP_OLDEST:
		for_each_task(task) {
			if (task_is_oldest(task) && model.config.queue_capacity != CHIME_ZERO) {
				task->fate = MAY_DROP;
				newcomer->route = ROUTE_DISPLACE;
			}
		}
		return newcomer->route == ROUTE_DISPLACE ? 0 : -EAGAIN;
	default:
		/* No other thread can make room, so a blocked call times out. */
		return -EAGAIN;
	}
}

/* One of the candidates has been dropped, so the others are safe. */
void model_room_made(struct task *newcomer)
{
	newcomer->route = ROUTE_WAIT;
	for_each_task(task)
		task->fate = SAFE;
}

bool model_is_shut_to(const struct task *node)
{
	return model.phase != CHIME_ACCEPTING || (node->spec.done_on && model.loop_is_shut);
}

bool model_is_full(const struct task *task, bool worker_free)
{
	return at_max_tasks() || overflows(task, worker_free) ||
	       (!task->timer && gate_refuses(task->group));
}

/* Whether the answer hangs on turns that the model has lost track of. */
bool model_offer_is_in_doubt(const struct task *task, bool worker_free)
{
	if (!overflows(task, worker_free))
		return false;
	if (model.config.on_full == CHIME_FULL_RUN_HERE)
		return !turn_is_known(task);
	for_each_task(other)
		if (task_is_queued(other) && outermost_limit(other) &&
		    (!turn_is_known(other) || is_doomed(other)))
			return model.config.on_full == CHIME_FULL_DROP_OLDEST;
	return false;
}

static int admit(struct task *task, bool worker_free)
{
	if (model_is_shut_to(task))
		return -ESHUTDOWN;
	if (at_max_tasks() || (!task->timer && gate_refuses(task->group)))
		return -EAGAIN;
	return overflows(task, worker_free) ? route_overflow(task) : 0;
}

/* Returns the error that scheduling @task is to give, or zero. */
int model_offer(struct task *task, bool worker_free)
{
	int err = admit(task, worker_free);

	if (err) {
		model.stats.rejected++;
		return err;
	}
	model.stats.accepted++;
	task->stage = ACCEPTED;
	task->kept = task->spec.flags & CHIME_KEEP;
	task->asked_at = ++model.ticks;
	task->armed_by = this_thread;
	if (!task->timer && task->route <= ROUTE_RUN_HERE)
		gate_request(task);
	return 0;
}

/* ---- Arming -------------------------------------------------------------- */

/* @if_delayed is the fate of a one-shot timer that is not yet due, under CHIME_DROP_DELAYED. */
static enum fate fate_of(const struct task *task, enum fate if_delayed)
{
	if (task->suspended && task->cancelled)
		return SAFE;
	if (model.phase != CHIME_DRAINING)
		return model.phase == CHIME_STOPPING ? MUST_DROP : SAFE;
	if (task->suspended && task->runs)
		return SAFE;
	if (task->gate_asked_at && gate_pauses(task))
		return MUST_DROP;
	if (!task->timer)
		return SAFE;
	if (task->earliest == CHIME_FOREVER || (task->spec.period && !model.keep_periodic))
		return MUST_DROP;
	if (!task->spec.period && model.drop_delayed && task->latest > model.now)
		return task->earliest > model.now ? if_delayed : MAY_DROP;
	return task->latest == CHIME_FOREVER ? MAY_DROP : SAFE;
}

static void arm(struct task *task, int64_t deadline)
{
	task->stage = PENDING;
	task->base = deadline;
	task->earliest = deadline;
	task->latest = time_add(deadline, task->spec.jitter);
	task->armed_at = ++model.ticks;
	task->fate = fate_of(task, MUST_DROP);
}

static void make_due(struct task *task)
{
	const int64_t now = model_due_now();

	task->earliest = task->earliest < now ? task->earliest : now;
	task->latest = task->latest < now ? task->latest : now;
	task->base = task->earliest;
	task->armed_at = ++model.ticks;
	task->moved = true;
	task->fate = fate_of(task, MUST_DROP);
}

static void enqueue(struct task *task)
{
	if (task->timer)
		return;
	gate_request(task);
	if (!task->gate_asked_at)
		turn_request(task);
}

/* Whatever would have ended it at once asks it to stop. */
static void publish_suspended(struct task *task)
{
	task->was_spared = task->route == ROUTE_DROP || model.phase == CHIME_STOPPING;
	task->cancelled |= task->was_spared || is_doomed(task);
	task->resumed |= task->cancelled;
	if (task->route == ROUTE_DROP)
		task->route = ROUTE_WAIT;
	if (task->resumed && task->timer) {
		task->earliest = task->latest = model.now;
		make_due(task);
	}
	enqueue(task);
	if (task->route == ROUTE_RUN_HERE || task->cancelled)
		task->fate = SAFE;
}

void model_publish(struct task *task)
{
	int64_t deadline = model_deadline(task->spec.delay, task->spec.flags & CHIME_ABSOLUTE);

	arm(task, task->reset ? task->reset_to : deadline);
	/*
	 * After a shutdown from its own .decorate, the worker can get to it before the call does.
	 */
	if (model.phase == CHIME_DRAINING && model_has_worker() && task->fate == MUST_DROP &&
	    task_is_due(task))
		task->fate = MAY_DROP;
	if (task->suspended) {
		publish_suspended(task);
		return;
	}
	if (task->route == ROUTE_RUN_HERE && !task->cancelled)
		model_check_timeouts(task);
	task->cancelled |= is_doomed(task);
	task->end_in_doubt = task->cancelled && (task->fate != SAFE || task->route == ROUTE_DROP);
	if (task->cancelled)
		model_end(task, CHIME_CANCELLED);
	else if (task->route == ROUTE_DROP)
		model_end(task, CHIME_DROPPED);
	else
		enqueue(task);
}

/* A reset of a pending timer. One that outlived CHIME_DROP_DELAYED may be put off, or dropped. */
void model_move(struct task *task, int64_t deadline)
{
	gate_give_up(task);
	arm(task, deadline);
	turn_release(task);
	task->fate = fate_of(task, MAY_DROP);
	task->moved = true;
}

/* ---- Running ------------------------------------------------------------- */

static void count_lateness(const struct task *task)
{
	int64_t latest = task->latest < model.now ? task->latest : model.now;
	int64_t lateness = model.now - latest;
	int bucket = 0;

	model.stats.lateness_sum = time_add((int64_t)model.stats.lateness_sum, lateness);
	if (task->earliest < latest) {
		model.runs_in_doubt++;
		model.lateness_in_doubt =
			time_add((int64_t)model.lateness_in_doubt, latest - task->earliest);
		return;
	}
	while (bucket < CHIME_LATENESS_BUCKETS - 1 && lateness >= CHIME_US << bucket)
		bucket++;
	model.stats.lateness[bucket]++;
}

void model_start_run(struct task *task)
{
	if (task->timer)
		count_lateness(task);
	model.queued_runs += !task->timer;
	turn_begin(task);
	task->stage = RUNNING;
	task->step = model.config.before_run ? STEP_BEFORE : STEP_RUN;
	task->reset = false;
	task->retry = false;
	task->stop_reason = 0;
	task->suspended = task->suspends = task->resumed = false;
	task->spec.flags &= ~(uint32_t)CHIME_SUSPENDED;
	task->has_started = true;
	gate_give_up(task);
}

static int64_t missed_periods(const struct task *task)
{
	if (task->reset || !(task->spec.flags & CHIME_SKIP_MISSED))
		return 0;
	return (model.now - task->base) / task->spec.period;
}

/* Of a task that is running. */
int64_t model_next_deadline(const struct task *task)
{
	int64_t period = task->spec.period;

	if (task->reset)
		return task->reset_to;
	if (!period)
		return CHIME_FOREVER;
	if (task->spec.flags & CHIME_FIXED_DELAY)
		return time_add(model.now, period);
	return time_add(task->base + missed_periods(task) * period, period);
}

static bool another_run_follows(const struct task *task)
{
	if (task->retry)
		return true;
	return task_repeats(task) &&
	       (task->result >= 0 || (task->spec.flags & CHIME_IGNORE_FAILURE));
}

static void suspend(struct task *task)
{
	task->suspended = task->timer = task->moved = true;
	task->route = ROUTE_WAIT;
	arm(task, task->resumed ? model.now : task->reset ? task->reset_to : task->resumes_at);
	task->asked_at = task->armed_at;
	if (task->resumed)
		make_due(task);
	turn_release(task);
}

void model_finish_run(struct task *task)
{
	int64_t missed = missed_periods(task);

	task->runs++;
	model.stats.runs++;
	model.stats.failed_runs += task->result < 0;
	if (task->suspends && task->result >= 0) {
		suspend(task);
		return;
	}
	if (!another_run_follows(task)) {
		model_end(task, task->result < 0 ? CHIME_FAILED : CHIME_COMPLETED);
		return;
	}
	task->timer = true;
	task->route = ROUTE_WAIT;
	task->moved = true;

	arm(task, model_next_deadline(task));
	if (task->cancelled) {
		task->end_in_doubt = task->fate != SAFE;
		model_end(task, CHIME_CANCELLED);
		return;
	}
	if (task->fate == SAFE)
		model.stats.skipped_periods += missed;
	if (task->fate != MUST_DROP)
		turn_release(task);
}

/* ---- Ending -------------------------------------------------------------- */

/* Returns whether a callback is owed. If not, model_leave() must follow. */
bool model_decide_end(struct task *node, enum chime_state end)
{
	node->end = end;
	node->ended_at = ++model.ticks;
	node->handed_over = node->spec.done_on && !node->taken_back;
	node->stage = CLOSING;
	if (node->is_group || done_must_wait(node))
		gate_give_up(node);
	if (done_must_wait(node)) {
		trace("its .done is left to the thread that has the turn");
		turn_release(node);
	}
	return (node->spec.done && !node->handed_over) || node->taken_back;
}

void model_end(struct task *task, enum chime_state end)
{
	if (!model_decide_end(task, end))
		model_leave(task);
	if (task->is_group)
		return;
	model.stats.completed += end == CHIME_COMPLETED;
	model.stats.failed += end == CHIME_FAILED;
	model.stats.cancelled += end == CHIME_CANCELLED;
	model.stats.dropped += end == CHIME_DROPPED;
	model.ends_in_doubt += task->end_in_doubt;
}

void model_resume(struct task *task)
{
	if (task->stage == PENDING && task->suspended && task->timer && !task->resumed)
		make_due(task);
	task->resumed = true;
}

/* Only the first request counts as a resume. */
void model_ask_to_stop(struct task *task)
{
	if (task->cancelled)
		return;
	task->cancelled = task->resumed = true;
	if (task->stage != PENDING)
		return;
	task->fate = SAFE;
	task->moved = true;
	task->armed_at = ++model.ticks;
	if (task->timer)
		make_due(task);
	if (task->gate_asked_at)
		gate_request(task);
}

void model_cancel(struct task *task)
{
	if (task->stage == PENDING && !task->suspended) {
		model_end(task, CHIME_CANCELLED);
	} else if (task->stage >= ACCEPTED && task->stage <= RUNNING) {
		task->cancelled_alone = true;
		model_ask_to_stop(task);
	}
}

void model_seal_fates(enum fate if_delayed)
{
	for_each_task(task)
		if (task->stage == PENDING && task->fate != MUST_DROP)
			task->fate = fate_of(task, if_delayed);
}

void model_shutdown(unsigned int flags)
{
	if (model.phase == CHIME_ACCEPTING) {
		model.phase = CHIME_DRAINING;
		model.keep_periodic = true;
	}
	model.drop_delayed |= (flags & CHIME_DROP_DELAYED) != 0;
	model.keep_periodic &= (flags & CHIME_KEEP_PERIODIC) != 0;
	model_seal_fates(flags & CHIME_DROP_DELAYED ? MUST_DROP : MAY_DROP);
}

void model_shutdown_now(void)
{
	model.phase = CHIME_STOPPING;
	model.is_halted = true;
	model_seal_fates(MUST_DROP);
}
