/* SPDX-License-Identifier: MIT */
/* Turns the script into a pool and a sequence of calls. */
#include "play.h"

#include <pthread.h>
#include <string.h>

#include "calls.h"

#define MAX_DEPTH 8

struct move {
	void (*make)(void);
	unsigned int weight;
	bool while_helping; /* it cannot keep a runner's wait from ending */
};

static void call_elsewhere(void);

static const struct move moves[] = {
	{ call_query, 8, true },
	{ call_wait, 4, true },
	{ call_self, 4, true },
	{ call_stats, 2, true },
	{ call_await, 2, true },
	{ call_next_deadline, 3, true },
	{ call_fd, 2, true },
	{ call_schedule_invalid, 1, true },
	{ call_tune, 1, true },
	{ call_release, 3, false },
	{ call_schedule, 40, true },
	{ call_cancel, 10, true },
	{ call_reset, 20, false },
	{ call_advance, 12, true },
	{ call_run, 8, true },
	{ call_elsewhere, 6, true },
	{ call_shutdown, 2, false },

	{ call_expedite, 10, false },
	{ call_set_period, 5, true },
	{ call_before_wait, 5, true },
	{ call_loop, 16, true },
	{ call_suspend, 4, true },
	{ call_resume, 8, true },
	{ call_fork_join, 1, true },
	{ call_parallel_for, 1, true },

	{ call_schedule_member, 38, true },
	{ call_group_open, 8, false },
	{ call_batch, 6, false },
	{ call_group_close, 5, true },
	{ call_group_cancel, 4, true },
	{ call_group_reset, 5, false },
	{ call_group_next, 5, true },
	{ call_help, 6, true },
	{ call_try_cancel, 4, true },
	{ call_on_stop, 6, true },
	{ call_for_each, 1, true },
	{ call_wait_idle, 2, true },
	{ call_settings, 2, true },
	{ call_set_limits, 4, false },
	{ call_dump, 1, true },
};

/* The moves from here on need groups, which some scripts go without. */
#define FIRST_GROUP_MOVE 25

bool uses_suspension, uses_gates;

static size_t move_count;
static bool leans_to_groups, leans_to_queues;
static unsigned int cancel_odds; /* of what play_with_queues() submits */
static bool is_resized; /* the pool is made for two workers, and cut to one before it is used */

/* A script leaves some moves out, which lets it get to states that they would cut short. */
static bool left_out[COUNT_OF(moves)];
static int64_t time_unit;
static bool extreme_times;
static bool many_priorities;
static int threads;

/* ---- Times --------------------------------------------------------------- */

/* Mostly a few units, so that deadlines often meet, or miss by a nanosecond. */
int64_t pick_duration(void)
{
	static const int64_t extremes[] = { CHIME_FOREVER, CHIME_FOREVER - 1, CHIME_FOREVER / 2,
					    INT64_C(1) << 32 };

	if (extreme_times && script_one_in(12))
		return SCRIPT_PICK(extremes);
	return script_below(9) * time_unit + script_one_in(8);
}

int64_t pick_time(bool absolute)
{
	static const int64_t special[] = { 0, -1, INT64_MIN, CHIME_FOREVER };

	if (script_one_in(6))
		return SCRIPT_PICK(special);
	if (!absolute)
		return pick_duration();
	return script_one_in(3) ? model.now - pick_duration()
				: time_add(model.now, pick_duration());
}

/* Each priority has shards of its own, and a pool with more than eight uses its event trees. */
int32_t pick_priority(void)
{
	static const int32_t few[] = { 1, 1, -1, CHIME_PRIORITY_MIN, CHIME_PRIORITY_MAX };

	if (!many_priorities)
		return script_one_in(4) ? SCRIPT_PICK(few) : 0;
	return CHIME_PRIORITY_MIN +
	       (int32_t)script_below(CHIME_PRIORITY_MAX - CHIME_PRIORITY_MIN + 1);
}

/* ---- Moves --------------------------------------------------------------- */

static void make(const struct move *move)
{
	if (!left_out[move - moves] && (move->while_helping || !frame_find(IN_WAIT)))
		move->make();
	if (!top)
		call_stats();
}

static void make_move(void)
{
	size_t first = leans_to_groups && script_one_in(2) ? FIRST_GROUP_MOVE : 0, i;
	unsigned int total = 0;
	unsigned int choice;

	for (i = first; i < move_count; i++)
		total += moves[i].weight;
	choice = script_below(total);
	for (i = first; choice >= moves[i].weight; i++)
		choice -= moves[i].weight;
	make(&moves[i]);
}

static void *play_elsewhere(void *unused)
{
	this_thread = ++threads;
	trace("thread %d {", this_thread);
	trace_indent(1);
	if (leans_to_groups && script_one_in(2))
		call_cancel();
	for (unsigned int count = 1 + script_below(4); count > 0; count--)
		make_move();
	trace_indent(-1);
	trace("}");
	return unused;
}

/* A new thread has a shard of its own, and sees the callbacks below it as another thread's. */
static void call_elsewhere(void)
{
	pthread_t thread;

	if (frame_find(IN_DESTROY))
		return;
	/* The model does not have the calls that wait for another of a stopped loop's to return. */
	for_each_frame(frame)
		if (frame->kind == IN_HOOK && frame->task && frame->task->given_done_on &&
		    !frame->task->spec.done_on)
			return;
	require_equal(pthread_create(&thread, NULL, play_elsewhere, NULL), 0);
	require_equal(pthread_join(thread, NULL), 0);
}

/*
 * In the .done of a displaced task, the newcomer has no id yet. It could end unseen, unless it has
 * a .done that is sure to be called at once. Nor has one that ended unrun in the call that made it.
 */
static bool some_task_is_unobservable(void)
{
	for_each_task(task) {
		if (task->stage == PENDING && !task->id &&
		    (!task->spec.done || task->spec.done_on || task->suspended ||
		     done_needs_turn(task)))
			return true;
		if (task->kept && !task->id && task->stage == ENDED)
			return true;
	}
	return false;
}

/* These matter most inside a callback. */
static void play_with_groups(void)
{
	static void (*const calls[])(void) = { call_elsewhere,	 call_elsewhere, call_on_stop,
					       call_on_stop,	 call_cancel,	 call_group_cancel,
					       call_group_next,	 call_wait,	 call_self,
					       call_reset_waiter };

	if (is_on_runner(top) && script_one_in(model_has_worker() ? 2 : 4))
		(frame_find(IN_WAIT) || script_one_in(3) ? call_help : call_batch)();
	else if (top->task && top->task->group)
		for (unsigned int count = script_below(3); count > 0; count--)
			SCRIPT_PICK(calls)();
}

/*
 * A worker runs a single successor next, and a backlog in batches. After a cancel it may look for a
 * task that is no longer there.
 */
static void play_with_queues(void)
{
	static const int counts[] = { 1, 1, 1, 1, 1, 1, 2, 6 };
	struct task *newest;

	for (int count = SCRIPT_PICK(counts); count > 0; count--)
		call_submit();
	newest = &model.tasks[model.task_count - 1];
	if (newest->id && script_one_in(cancel_odds))
		cancel_and_check(newest, false);
}

void play_in_callback(void)
{
	static const int counts[] = { 0, 0, 0, 0, 1, 1, 2, 6 };

	if (top->depth > MAX_DEPTH || some_task_is_unobservable())
		return;
	if (top->kind == IN_TASK && script_one_in(3))
		call_suspend();
	if (leans_to_groups && script_one_in(2))
		play_with_groups();
	if (leans_to_queues && top->kind == IN_TASK && !script_one_in(3)) {
		play_with_queues();
		return;
	}
	for (int count = SCRIPT_PICK(counts); count > 0; count--)
		make_move();
}

/* ---- The pool ------------------------------------------------------------ */

static void pick_workers(struct chime_config *config)
{
	unsigned int choice = script_below(6);

	is_resized = choice >= 3;
	config->max_workers = 1;
	config->core_workers = choice % 3 == 2 ? CHIME_ZERO : 1;
	config->keep_alive = CHIME_FOREVER;
	config->flags = script_below((size_t)CHIME_QUEUE_FIRST * 2);
}

/* The wide pools have event trees of one to four rows. */
static void pick_shards(struct chime_config *config)
{
	static const uint32_t wide[] = { 2, 9, 65, CHIME_SHARDS_MAX };
	unsigned int choice = script_below(256);

	many_priorities = choice >= 176;
	config->shards = many_priorities ? wide[choice % COUNT_OF(wide)] : choice % 5;
}

static void pick_config(struct chime_config *config)
{
	config->clock = CHIME_CLOCK_MANUAL;
	config->max_workers = CHIME_ZERO;
	is_resized = false;
	if (script_one_in(3))
		pick_workers(config);
	pick_shards(config);
	config->max_tasks = script_one_in(4) ? 1 + script_below(8) : 0;
	config->queue_capacity = script_one_in(2) ? 1 + script_below(3) : 0;
	if (model_has_worker() && script_one_in(5))
		config->queue_capacity = CHIME_ZERO;
	config->on_full = script_below(CHIME_FULL_DROP_OLDEST + 1);
	if (config->on_full == CHIME_FULL_BLOCK && model_has_worker())
		config->block_timeout = 1;
	else if (config->on_full == CHIME_FULL_BLOCK)
		config->on_full = CHIME_FULL_REJECT;

	config->context = &model;
	config->decorate = script_one_in(3) ? on_decorate : NULL;
	config->before_run = script_one_in(3) ? on_before_run : NULL;
	config->after_run = script_one_in(3) ? on_after_run : NULL;
	config->terminated = script_one_in(4) ? NULL : on_terminated;
}

/* Groups need room for their members, and waits and batches need a worker. */
static void adjust_config(struct chime_config *config)
{
	if (leans_to_groups && script_one_in(2))
		config->max_tasks = config->queue_capacity = 0;
	if (leans_to_groups && script_one_in(3))
		pick_workers(config);
	if (leans_to_queues && script_one_in(2))
		pick_workers(config);
	if (leans_to_queues && config->queue_capacity > 0 && script_one_in(2))
		config->queue_capacity *= 4;
	if (!model_has_worker() && !script_one_in(4))
		config->wake = on_wake;
	if (move_count > FIRST_GROUP_MOVE && script_one_in(4))
		config->flags |= CHIME_MEASURE;
	trace("pool: workers %d to %d, flags %#x, shards %u, max_tasks %" PRId64
	      ", queue_capacity %" PRId64 ", on_full %u",
	      config->core_workers, config->max_workers, config->flags, config->shards,
	      config->max_tasks, config->queue_capacity, config->on_full);
}

static void pick_style(void)
{
	static const int64_t units[] = { 1, 500, CHIME_MS, 600 * CHIME_SEC };
	unsigned int choice = script_below(256);

	time_unit = units[choice % COUNT_OF(units)];
	move_count = choice >= 32 && choice < 112 ? FIRST_GROUP_MOVE : COUNT_OF(moves);
	leans_to_queues = choice < 64;
	cancel_odds = choice / 4 % 2 ? 1 : 6;
	leans_to_groups = choice >= 152;
	uses_suspension = script_one_in(2);
	uses_gates = script_one_in(2);
	extreme_times = script_one_in(4);
	for (size_t i = 0; i < move_count; i++)
		left_out[i] = moves[i].make != call_schedule &&
			      moves[i].make != call_schedule_member && script_one_in(6);
}

/* A pool that has ever allowed two workers takes other paths than one that never has. */
static int create_pool(void)
{
	struct chime_config config = model.config;
	int err;

	config.max_workers += is_resized;
	err = chime_create(&config, &pool);
	if (err || !is_resized)
		return err;
	trace("made for two workers, and resized");
	return chime_resize(pool, config.core_workers == 1, 1);
}

int play(const uint8_t *script, size_t size)
{
	int err;

	script_open(script, size);
	trace_clear();
	baton_init();
	stats_begin();
	memset(&model, 0, sizeof(model));
	model.phase = CHIME_ACCEPTING;
	terminations = 0;
	this_thread = threads = 1;

	pick_config(&model.config);
	pick_style();
	adjust_config(&model.config);
	err = create_pool();
	if (err == -EOPNOTSUPP)
		return err;
	require_equal(err, 0);
	loop_open();
	for (int after_end = 0; !script_over() && after_end < 8; after_end += model_finished()) {
		if (leans_to_queues && script_one_in(2))
			call_submit();
		make_move();
	}
	call_destroy();
	if (loop_pool())
		loop_close();
	return (int)model.stats.runs;
}
