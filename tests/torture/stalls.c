/* SPDX-License-Identifier: MIT */
/*
 * Callbacks that block or compute, on a pool that replaces blocked workers. None returns until a
 * task behind them all has run. So if that waits while a worker could be added, the round hangs.
 */
#include <sched.h>

#include "scene.h"

#define MAX_BLOCKERS 6

/* A pool with no workers and no loop. Its tasks never run, and end when they are cancelled. */
static struct chime_pool *elsewhere; /* [main] writes before the scenes */

/* What the blockers of one scene wait for. [fixed] but for the words, which are [any] */
struct barrier {
	chime_id blockers; /* their group */
	chime_id group;	   /* it ends once .parked has */
	chime_id parked, foreign;
	chime_id sleepers; /* those of the blockers that must be stopped */
	bool is_announced; /* all wait in chime's calls, so the scene needs no tick */
	atomic_int is_open, all_are_closed;
	atomic_int to_come; /* the last to come opens it; negative if the opener does */
};

static int open_barrier(void *arg)
{
	struct barrier *barrier = arg;

	word_set(&barrier->is_open, true);
	check_equal(chime_cancel(this_round.pool, barrier->parked), 0, NULL);
	check_equal(chime_cancel(elsewhere, barrier->foreign), 0, NULL);
	chime_cancel(this_round.pool, barrier->sleepers);
	return 0;
}

/* ---- Ways to be stuck ---------------------------------------------------- */

static int64_t any_timeout(void)
{
	return one_in(2) ? CHIME_FOREVER : FAR_OFF;
}

static void wait_for_task(struct barrier *barrier)
{
	check_equal(chime_wait(this_round.pool, barrier->parked, any_timeout(), NULL),
		    CHIME_CANCELLED, NULL);
}

static void wait_for_group(struct barrier *barrier)
{
	check_equal(chime_wait(this_round.pool, barrier->group, any_timeout(), NULL),
		    CHIME_COMPLETED, NULL);
}

static void wait_for_next(struct barrier *barrier)
{
	chime_id id = chime_group_next(this_round.pool, barrier->group, any_timeout());

	check(id == barrier->parked || id == -ENOENT, NULL);
}

static void wait_elsewhere(struct barrier *barrier)
{
	check_equal(chime_wait(elsewhere, barrier->foreign, any_timeout(), NULL), CHIME_CANCELLED,
		    NULL);
}

static void block_in_chime(struct barrier *barrier)
{
	static void (*const ways[])(struct barrier *) = { wait_for_task, wait_for_group,
							  wait_for_next, wait_elsewhere };

	if (chime_self_group() == barrier->sleepers)
		check_equal(chime_sleep(any_timeout()), -ECANCELED, NULL);
	else
		PICK(ways)(barrier);
}

static int block(void *arg)
{
	struct barrier *barrier = arg;

	if (!count_down(&barrier->to_come))
		open_barrier(barrier);
	else if (barrier->is_announced || one_in(2))
		block_in_chime(barrier);
	else
		await_word(&barrier->is_open);
	return 0;
}

static void block_at_end(void *arg, chime_id id, enum chime_state end, int result)
{
	(void)id;
	check(end == CHIME_COMPLETED && !result, NULL);
	block(arg);
}

/* A thread that yields is still runnable. */
static int compute(void *arg)
{
	struct barrier *barrier = arg;

	while (!peek(barrier->is_open))
		sched_yield();
	return 0;
}

/* ---- The scenes ---------------------------------------------------------- */

static void barrier_init(struct barrier *barrier, int to_come)
{
	const struct chime_task parked = { do_nothing, .delay = CHIME_FOREVER,
					   .flags = CHIME_KEEP };

	*barrier = (struct barrier){ .blockers = OPEN_GROUP(.flags = CHIME_KEEP),
				     .group = OPEN_GROUP(.flags = CHIME_KEEP),
				     .foreign = chime_schedule(elsewhere, &parked),
				     .is_announced = !one_in(4),
				     .to_come = to_come };
	barrier->sleepers = OPEN_GROUP(.group = barrier->blockers);
	barrier->parked = SCHEDULE(do_nothing, .delay = CHIME_FOREVER, .flags = CHIME_KEEP,
				   .group = barrier->group);
	check_equal(chime_group_close(this_round.pool, barrier->group), 0, NULL);
}

static void barrier_await(struct barrier *barrier)
{
	close_and_await(barrier->blockers);
	check(peek(barrier->is_open), NULL);
	check_equal(await_and_release(barrier->group, NULL), CHIME_COMPLETED, NULL);
	check_equal(chime_release(this_round.pool, barrier->parked), 0, NULL);
	check_equal(chime_release(elsewhere, barrier->foreign), 0, NULL);
}

static void add_blocker(struct barrier *barrier, int64_t delay)
{
	struct chime_task task = { block, barrier, .delay = delay, .group = barrier->blockers };

	if (one_in(4)) {
		task.run = do_nothing;
		task.done = block_at_end;
	} else if (one_in(4)) {
		task.group = barrier->sleepers;
	}
	schedule(task);
	if (one_in(2))
		dawdle();
}

/* Each needs a thread of its own, as a queued task or as a timer, and through a hand-off too. */
static void all_block(void)
{
	int count = 2 + (int)below(MAX_BLOCKERS - 1);
	struct barrier barrier;

	barrier_init(&barrier, count);
	while (count--)
		add_blocker(&barrier, one_in(3) ? below(2 * this_round.near) : 0);
	barrier_await(&barrier);
}

/* A group's .done has no turn, so the worker that calls it must keep no member back for itself. */
static void all_block_as_groups_end(void)
{
	int count = 2 + (int)below(MAX_BLOCKERS - 1);
	struct barrier barrier;
	chime_id limited;

	barrier_init(&barrier, count);
	limited = OPEN_GROUP(.group = barrier.blockers, .max_running = 2);
	while (count--) {
		chime_id group = OPEN_GROUP(block_at_end, &barrier, .group = limited,
					    .max_running = (int32_t)below(2));

		SCHEDULE(await_word, &barrier.all_are_closed, .group = group, .delay = below(2));
		check_equal(chime_group_close(this_round.pool, group), 0, NULL);
	}
	check_equal(chime_group_close(this_round.pool, limited), 0, NULL);
	set_word(&barrier.all_are_closed);
	barrier_await(&barrier);
}

/* Only the worker for overdue timers can open it. */
static void all_compute(void)
{
	struct barrier barrier;

	barrier_init(&barrier, -1);
	for (int i = 0; i < MAX_BLOCKERS; i++) {
		if (one_in(4))
			add_blocker(&barrier, below(2));
		else
			SCHEDULE(compute, &barrier, .group = barrier.blockers);
	}
	SCHEDULE(open_barrier, &barrier, .delay = 1 + below(CHIME_MS), .group = barrier.blockers);
	barrier_await(&barrier);
}

static int stall(void *unused)
{
	(void)unused;
	inside_await_stall();
	return 0;
}

static void stall_until_reported(void)
{
	chime_id id = SCHEDULE(stall, .delay = below(2), .flags = CHIME_KEEP);

	check_equal(await_and_release(id, NULL), CHIME_COMPLETED, NULL);
	check_equal(inside_count_stalls(id), 1, NULL);
}

static atomic_int stopped_runs, begun_runs; /* [any] */

static int block_until_destroyed(void *unused)
{
	atomic_int is_stopped = false;

	(void)unused;
	bump(begun_runs);
	check_equal(chime_on_stop(set_word, &is_stopped), 0, NULL);
	if (one_in(2))
		await_word(&is_stopped);
	else
		check_equal(chime_sleep(CHIME_FOREVER), -ECANCELED, NULL);
	check_equal(chime_stop_reason(), -ESHUTDOWN, NULL);
	bump(stopped_runs);
	return chime_on_stop(NULL, NULL);
}

/* The monitor may be starting a worker just then, or reporting a stall. */
static int64_t destroy_while_blocked(void)
{
	int64_t total;

	watchdog_enter("tasks block, and their pool is about to be destroyed");
	for (int64_t left = below(MAX_BLOCKERS); left > 0; left--)
		SCHEDULE(block_until_destroyed, .delay = below(2));
	nap(below(one_in(2) ? 100 * CHIME_US : 25 * CHIME_MS));
	total = scene_end_round();
	check_equal(peek(stopped_runs), peek(begun_runs), NULL);
	return total;
}

/* ---- The round ----------------------------------------------------------- */

void stalls_pick_config(struct chime_config *config)
{
	scene_pick_growing(config);
	if (one_in(4)) {
		config->queue_capacity = one_in(2) ? CHIME_ZERO : 1;
		config->on_full = CHIME_FULL_BLOCK;
	}
}

int64_t stalls_play(void)
{
	const struct chime_config no_workers = { .max_workers = CHIME_ZERO };
	int64_t total;

	check_equal(chime_create(&no_workers, &elsewhere), 0, NULL);
	for (int64_t left = 1 + below(3); left > 0; left--)
		scene_play("callbacks block until all have begun", all_block, 1 + one_in(4));
	if (this_round.config.on_full != CHIME_FULL_BLOCK && one_in(2))
		scene_play("groups' .done calls block likewise", all_block_as_groups_end, 1);
	if (this_round.config.on_full != CHIME_FULL_BLOCK && one_in(3))
		scene_play("tasks compute until a timer has run", all_compute, 1);
	if (this_round.config.on_stall)
		scene_play("runs stall until that is reported", stall_until_reported, MAX_THREADS);
	total = destroy_while_blocked();
	check_equal(chime_destroy(elsewhere), 0, NULL);
	return total;
}
