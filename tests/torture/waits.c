/* SPDX-License-Identifier: MIT */
/*
 * Waits without limit, on one worker or two, where whatever is missed is a hang: fork and join,
 * runs that block until they are stopped, members that start by rank, and groups in a shutdown.
 */
#include "torture.h"

#define MAX_CHILDREN 3
#define MAX_HEIGHT 4
#define MAX_THREADS 3
#define MAX_RANKED 24
#define MAX_OPENED 500

static atomic_int task_count; /* [any] */

static chime_id schedule(struct chime_task task)
{
	chime_id id = chime_schedule(this_round.pool, &task);

	check(id > 0, NULL);
	bump(task_count);
	return id;
}

static chime_id open_group(struct chime_group group)
{
	chime_id id = chime_group_open(this_round.pool, &group);

	check(id > 0, NULL);
	return id;
}

static int await_and_release(chime_id id, int *result)
{
	int end = chime_wait(this_round.pool, id, CHIME_FOREVER, result);

	check_equal(chime_release(this_round.pool, id), 0, NULL);
	return end;
}

static void close_and_await(chime_id group)
{
	check_equal(chime_group_close(this_round.pool, group), 0, NULL);
	check_equal(await_and_release(group, NULL), CHIME_COMPLETED, NULL);
}

/* ---- Fork and join ------------------------------------------------------- */

/* Its task writes, and its parent reads once it has joined it. */
struct branch {
	int height;
	int retries; /* that are left */
	int runs;    /* that went to the end */
};

static int fork_and_join(void *arg);

static chime_id fork_branch(struct branch *branch, int height, chime_id group, uint32_t flags)
{
	*branch = (struct branch){ .height = height, .retries = one_in(8) };
	return schedule((struct chime_task){ .run = fork_and_join,
					     .arg = branch,
					     .delay = one_in(4) ? below(100 * CHIME_US) : 0,
					     .flags = flags,
					     .group = group,
					     .rank = below(3) });
}

static void join_one_by_one(struct branch *children, int count, int height)
{
	chime_id ids[MAX_CHILDREN];

	for (int i = 0; i < count; i++)
		ids[i] = fork_branch(&children[i], height, 0, CHIME_KEEP);
	for (int i = count; i--;)
		check_equal(await_and_release(ids[i], NULL), CHIME_COMPLETED, NULL);
}

static void join_as_they_end(struct branch *children, int count, int height)
{
	chime_id group = open_group(
		(struct chime_group){ .max_running = (int32_t)below(3), .flags = CHIME_KEEP });
	chime_id id;

	for (int i = 0; i < count; i++)
		fork_branch(&children[i], height, group, CHIME_KEEP);
	for (; (id = chime_group_next(this_round.pool, group, CHIME_FOREVER)) > 0; count--)
		check_equal(await_and_release(id, NULL), CHIME_COMPLETED, NULL);
	check(id == -ENOENT && !count, NULL);
	close_and_await(group);
}

static void join_nested(struct branch *children, int count, int height)
{
	chime_id outer = open_group(
		(struct chime_group){ .max_running = (int32_t)below(3), .flags = CHIME_KEEP });
	chime_id inner = open_group(
		(struct chime_group){ .max_running = (int32_t)below(3), .group = outer });

	for (int i = 0; i < count; i++)
		fork_branch(&children[i], height, one_in(2) ? inner : outer, 0);
	check_equal(chime_group_close(this_round.pool, inner), 0, NULL);
	close_and_await(outer);
}

static int fork_and_join(void *arg)
{
	static void (*const ways[])(struct branch *, int, int) = { join_one_by_one,
								   join_as_they_end, join_nested };
	struct branch children[MAX_CHILDREN], *branch = arg;
	int count = branch->height ? 1 + (int)below(MAX_CHILDREN) : 0;

	if (branch->retries-- > 0)
		return chime_reset(this_round.pool, chime_self(), below(50 * CHIME_US));
	if (count)
		PICK(ways)(children, count, branch->height - 1);
	else if (one_in(2))
		dawdle();
	for (int i = 0; i < count; i++)
		check_equal(children[i].runs, 1, NULL);
	branch->runs++;
	return 0;
}

static void *grow_tree(void *unused)
{
	struct branch root;

	join_one_by_one(&root, 1, 1 + (int)below(MAX_HEIGHT));
	check_equal(root.runs, 1, NULL);
	return unused;
}

/* ---- Runs that block ----------------------------------------------------- */

static void set_word(void *word)
{
	word_set(word, true);
}

static int await_word(void *arg)
{
	atomic_int *word = arg;

	while (!peek(*word))
		word_wait(word, false, CHIME_FOREVER);
	return 0;
}

static int block_until_stopped(void *unused)
{
	atomic_int is_stopped = false;

	(void)unused;
	check_equal(chime_on_stop(set_word, &is_stopped), 0, NULL);
	await_word(&is_stopped);
	check(chime_stop_requested(), NULL);
	return chime_on_stop(NULL, NULL);
}

static int sleep_until_stopped(void *unused)
{
	(void)unused;
	check_equal(chime_sleep(CHIME_FOREVER), -ECANCELED, NULL);
	return 0;
}

/* Only a sleeper sees a timeout without a free worker. */
static void stop_blocked_runs(void)
{
	chime_id outer = open_group(
		(struct chime_group){ .max_running = (int32_t)below(3), .flags = CHIME_KEEP });
	chime_id inner = open_group((struct chime_group){ .group = outer });
	bool cancels = one_in(2), times_out = !cancels || one_in(2);
	int result;

	for (int64_t left = 1 + below(3); left > 0; left--)
		schedule((struct chime_task){ .run = cancels && one_in(2) ? block_until_stopped
									  : sleep_until_stopped,
					      .group = one_in(2) ? inner : outer });
	dawdle();
	if (times_out)
		check_equal(chime_reset(this_round.pool, outer, below(50 * CHIME_US)), 0, NULL);
	dawdle();
	if (cancels)
		chime_cancel(this_round.pool, outer);
	check_equal(await_and_release(outer, &result), CHIME_CANCELLED, NULL);
	check(result ? result == -ETIMEDOUT && times_out : cancels, NULL);
}

/* ---- Ranks --------------------------------------------------------------- */

struct ranked {
	int place;	 /* [fixed] by rank, and then by order */
	int *last_place; /* [fixed] it points to what the members share */
};

static int check_place(void *arg)
{
	struct ranked *ranked = arg;

	check(ranked->place > *ranked->last_place, NULL);
	*ranked->last_place = ranked->place;
	return 0;
}

/* The first member keeps the turn until all the others wait. Cancels then race their starts. */
static void start_by_rank(void)
{
	chime_id group = open_group((struct chime_group){ .max_running = 1, .flags = CHIME_KEEP });
	struct ranked ranked[MAX_RANKED];
	chime_id ids[MAX_RANKED];
	atomic_int all_wait = false;
	int last_place = -1;

	schedule((struct chime_task){ await_word, &all_wait, .group = group });
	for (int i = 0; i < MAX_RANKED; i++) {
		int rank = (int)below(4);

		ranked[i] = (struct ranked){ rank * MAX_RANKED + i, &last_place };
		ids[i] = schedule((struct chime_task){ check_place, &ranked[i], .group = group,
						       .rank = rank });
	}
	word_set(&all_wait, true);
	for (int64_t left = below(MAX_RANKED / 2); left > 0; left--)
		chime_cancel(this_round.pool, PICK(ids));
	close_and_await(group);
	check(last_place >= 0, NULL);
}

/* ---- Opening against a shutdown ------------------------------------------ */

static atomic_int opened, ended; /* [any] groups */

static void count_end(void *arg, chime_id id, enum chime_state end, int result)
{
	(void)arg;
	(void)id;
	check(end == (peek(this_round.stopping) ? CHIME_DROPPED : CHIME_COMPLETED) && !result,
	      NULL);
	bump(ended);
}

static void *open_until_refused(void *unused)
{
	struct chime_group group = { .done = count_end };

	for (int i = 1; i <= MAX_OPENED; i++) {
		chime_id id = chime_group_open(this_round.pool, &group);

		if (id < 0) {
			check(id == -ESHUTDOWN || (id == -ENOENT && group.group), NULL);
			break;
		}
		bump(opened);
		group.group = i % 4 ? id : 0;
		group.max_running = (int32_t)below(3);
	}
	return unused;
}

/* Nothing else closes them, so one that the shutdown misses keeps the pool from terminating. */
static void open_against_shutdown(void)
{
	pthread_t threads[MAX_THREADS];

	poke(opened, 0);
	poke(ended, 0);
	poke(this_round.stopping, one_in(2));
	for (int i = 0; i < MAX_THREADS; i++)
		threads[i] = spawn(open_until_refused, NULL);
	while (!peek(opened))
		nap(1);
	if (peek(this_round.stopping))
		check_equal(chime_shutdown_now(this_round.pool, NULL, NULL), 0, NULL);
	else
		check_equal(chime_shutdown(this_round.pool, 0), 0, NULL);
	for (int i = 0; i < MAX_THREADS; i++)
		join(threads[i]);
	check_equal(chime_await_termination(this_round.pool, CHIME_FOREVER), 0, NULL);
	check_equal(peek(ended), peek(opened), NULL);
}

/* ---- The round ----------------------------------------------------------- */

static void decorate(void *context, chime_id id, struct chime_task *task)
{
	(void)context;
	(void)id;
	(void)task;
	if (one_in(4))
		dawdle();
}

void waits_pick_config(struct chime_config *config)
{
	config->max_workers = 1 + (int32_t)below(2);
	config->core_workers = one_in(4) ? CHIME_ZERO : config->max_workers;
	config->decorate = one_in(4) ? decorate : NULL;
	config->queue_capacity = one_in(4) ? MAX_JOBS : 0;
	config->shards = (uint32_t)below(3);
}

int64_t waits_play(void)
{
	int count = 1 + (int)below(MAX_THREADS);
	pthread_t threads[MAX_THREADS];

	poke(task_count, 0);
	if (one_in(4))
		check_equal(chime_set_keep_alive(this_round.pool, 0, true), 0, NULL);
	watchdog_enter("tasks fork and join");
	for (int i = 0; i < count; i++)
		threads[i] = spawn(grow_tree, NULL);
	for (int i = 0; i < count; i++)
		join(threads[i]);
	watchdog_enter("runs block until they are stopped");
	for (int i = 0; i < 8; i++)
		stop_blocked_runs();
	watchdog_enter("members start by rank");
	start_by_rank();
	watchdog_enter("groups are opened as the pool is shut down");
	open_against_shutdown();
	check_equal(chime_destroy(this_round.pool), 0, NULL);
	this_round.pool = NULL;
	return peek(task_count);
}
