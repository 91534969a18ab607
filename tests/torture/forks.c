/* SPDX-License-Identifier: MIT */
/*
 * chime_fork_join() and chime_parallel_for(), from tasks and from other threads. All that a piece
 * is given or gives back is plain memory on its forker's stack.
 */
#include <string.h>

#include "scene.h"

#define MAX_HEIGHT 7
#define MAX_ITEMS 2000

/* What the pieces of one call must be told, and may do. */
struct caller {
	chime_id group;
	bool may_wait; /* for a task, which needs every thread of the call to help or be replaced */
};

struct piece {
	const struct piece *parent;
	struct caller caller;
	int height;
	int calls, result;
};

/* The innermost piece that this thread is in, and which is waiting if another starts here. */
static _Thread_local const struct piece *current;

static void ignore(void *unused)
{
	(void)unused;
}

static void check_is_no_task(struct caller caller)
{
	check_equal(chime_self(), 0, NULL);
	check_equal(chime_self_group(), caller.group, NULL);
	check_equal(chime_suspend(0), -EINVAL, NULL);
	check_equal(chime_on_stop(ignore, NULL), -EINVAL, NULL);
}

static void in_task(chime_fn run, void *arg)
{
	chime_id group = OPEN_GROUP(.max_running = (int32_t)below(2), .flags = CHIME_KEEP);

	SCHEDULE(run, arg, .delay = below(2), .group = group);
	close_and_await(group);
}

/* ---- Trees --------------------------------------------------------------- */

static int be_piece(void *arg);

static int fork_in_two(const struct piece *piece)
{
	struct piece first = { piece, piece->caller, .height = piece->height - 1 }, second = first;
	int result;

	(one_in(2) ? &first : &second)->height -= one_in(4) ? (int)below(piece->height) : 0;
	result = chime_fork_join(this_round.pool, be_piece, &first, be_piece, &second);
	check(first.calls == 1 && second.calls == 1, NULL);
	check_equal(result,
		    first.result < 0	? first.result
		    : second.result < 0 ? second.result
					: 0,
		    NULL);
	return result;
}

static void grow_tree(int height, bool may_wait)
{
	const struct piece root = { .caller = { chime_self_group(), may_wait }, .height = height };
	const struct piece *outer = current;
	chime_id self = chime_self();

	current = &root;
	fork_in_two(&root);
	current = outer;
	check_equal(chime_self(), self, NULL);
}

void forks_briefly(void)
{
	grow_tree(1 + (int)below(3), false);
}

static int grow_small_tree(void *unused)
{
	(void)unused;
	forks_briefly();
	return 0;
}

static int be_leaf(const struct piece *piece)
{
	if (one_in(8))
		check_is_no_task(piece->caller);
	if (piece->caller.may_wait && one_in(32))
		in_task(grow_small_tree, NULL);
	else if (one_in(32))
		chime_sleep(below(100 * CHIME_US));
	else if (one_in(2))
		dawdle();
	return one_in(16) ? -1 - (int)below(100) : (int)below(2);
}

static int be_piece(void *arg)
{
	const struct piece *waiter = current, *forker;
	struct piece *piece = arg;

	for (forker = piece->parent; forker && forker != waiter; forker = forker->parent)
		continue;
	check(forker == waiter, NULL);
	current = piece;
	piece->calls++;
	piece->result = piece->height ? fork_in_two(piece) : be_leaf(piece);
	current = waiter;
	return piece->result;
}

/* ---- Loops --------------------------------------------------------------- */

struct range {
	struct caller caller;
	size_t count, bad; /* the item that fails, if there are that many */
	bool nests;
	int *visits;
};

static void loop_over(size_t count, bool nests);

static int visit_range(void *arg, size_t from, size_t to)
{
	const struct range *range = arg;

	check(from < to && to <= range->count, NULL);
	if (one_in(8))
		check_is_no_task(range->caller);
	for (size_t i = from; i < to; i++) {
		range->visits[i]++;
		if (one_in(16))
			dawdle();
	}
	if (range->nests && one_in(4))
		loop_over((size_t)below(20), false);
	return from <= range->bad && range->bad < to ? -EIO : (int)below(2);
}

static void loop_over(size_t count, bool nests)
{
	int visits[count + 1];
	struct range range = { { chime_self_group(), false },
			       count,
			       (size_t)below(4 * (int64_t)count),
			       nests,
			       visits };
	int result;

	memset(visits, 0, sizeof(visits));
	result = chime_parallel_for(this_round.pool, count, visit_range, &range);
	if (result == -EIO)
		check(range.bad < count && visits[range.bad], NULL);
	else if (result) /* The stop came first, though another thread's range may fail after it. */
		check_equal(result, chime_stop_reason(), NULL);
	else
		check(range.bad >= count, NULL);
	for (size_t i = 0; i < count; i++)
		check(visits[i] == 1 || (result && !visits[i]), NULL);
}

static int fork_or_loop(void *unused)
{
	bool may_wait = (chime_self() || pool_grows()) && !peek(this_round.closing);

	(void)unused;
	for (int64_t left = 1 + below(4); left > 0; left--) {
		if (one_in(2))
			grow_tree(1 + (int)below(MAX_HEIGHT), may_wait);
		else
			loop_over((size_t)below(one_in(2) ? 8 : MAX_ITEMS), one_in(4));
	}
	return 0;
}

static void fork_anywhere(void)
{
	if (one_in(2))
		in_task(fork_or_loop, NULL);
	else
		fork_or_loop(NULL);
}

/* ---- Pieces that need each other ----------------------------------------- */

struct meeting {
	atomic_int to_come, is_full;
};

struct party {
	struct meeting *meeting;
	size_t size;
};

static int meet(void *arg, size_t from, size_t to)
{
	struct meeting *meeting = arg;

	for (; from < to; from++)
		if (!count_down(&meeting->to_come))
			set_word(&meeting->is_full);
	return await_word(&meeting->is_full);
}

static int split_and_meet(void *arg)
{
	const struct party *party = arg;
	struct party first = { party->meeting, 1 + (size_t)below((int64_t)party->size - 1) };
	struct party second = { party->meeting, party->size - first.size };

	if (party->size == 1)
		return meet(party->meeting, 0, 1);
	return chime_fork_join(this_round.pool, split_and_meet, &first, split_and_meet, &second);
}

/*
 * One piece for the caller and one for each other core worker, and none returns before all begin.
 */
static int meet_all_workers(void *unused)
{
	struct meeting meeting = { 0 };
	struct chime_config config;
	struct party all = { &meeting, 0 };

	(void)unused;
	check_equal(chime_get_config(this_round.pool, &config), 0, NULL);
	all.size = (config.core_workers > 0 ? config.core_workers : 0) + !chime_self();
	poke(meeting.to_come, (int)all.size);
	if (all.size && one_in(2))
		return split_and_meet(&all);
	return chime_parallel_for(this_round.pool, all.size, meet, &meeting);
}

static void reach_idle_workers(void)
{
	if (one_in(2))
		in_task(meet_all_workers, NULL);
	else
		check_equal(meet_all_workers(NULL), 0, NULL);
}

/* Stolen or not, it lends the turn of the member that it is a piece of. */
static int wait_in_own_group(void *unused, size_t from, size_t to)
{
	chime_id id = SCHEDULE(do_nothing, .group = chime_self_group(), .flags = CHIME_KEEP);

	(void)unused;
	check(from < to, NULL);
	check_equal(await_and_release(id, NULL), CHIME_COMPLETED, NULL);
	return 0;
}

static int loop_and_wait(void *unused)
{
	return chime_parallel_for(this_round.pool, (size_t)below(12), wait_in_own_group, unused);
}

static void lend_from_pieces(void)
{
	chime_id group = OPEN_GROUP(.max_running = 2, .flags = CHIME_KEEP);

	for (int i = 0; i < 3; i++)
		SCHEDULE(loop_and_wait, .group = group);
	close_and_await(group);
}

/* ---- Loops with no end --------------------------------------------------- */

static int spin_until_set(void *word, size_t from, size_t to)
{
	for (; from < to; from++)
		if (peek(*(atomic_int *)word))
			return -EINTR;
	return 0;
}

static int set_word_in_task(void *word)
{
	set_word(word);
	return 0;
}

/* The workers that have joined the loop must leave it for the task. */
static void loop_until_task_has_run(void)
{
	atomic_int has_run = false;
	chime_id id = SCHEDULE(set_word_in_task, &has_run, .delay = below(500 * CHIME_US),
			       .flags = CHIME_KEEP);

	check_equal(chime_parallel_for(this_round.pool, SIZE_MAX, spin_until_set, &has_run), -EINTR,
		    NULL);
	check_equal(await_and_release(id, NULL), CHIME_COMPLETED, NULL);
}

static int sleep_until_stopped(void *unused, size_t from, size_t to)
{
	(void)unused;
	check(from < to, NULL);
	check_equal(chime_sleep(CHIME_FOREVER), -ECANCELED, NULL);
	return chime_stop_reason();
}

static int loop_until_stopped(void *has_begun)
{
	atomic_int never = false;
	int result;

	set_word(has_begun);
	result = chime_parallel_for(this_round.pool, SIZE_MAX,
				    one_in(2) ? spin_until_set : sleep_until_stopped, &never);
	check(result < 0 && result == chime_stop_reason(), NULL);
	return result;
}

static void stop_a_loop(void)
{
	chime_id group = OPEN_GROUP(.flags = CHIME_KEEP);
	atomic_int has_begun = false;
	chime_id id = SCHEDULE(loop_until_stopped, &has_begun, .group = group, .flags = CHIME_KEEP);
	bool times_out = one_in(2);
	int result;

	await_word(&has_begun);
	nap(below(200 * CHIME_US));
	if (times_out)
		check_equal(chime_reset(this_round.pool, group, below(200 * CHIME_US)), 0, NULL);
	else
		chime_cancel(this_round.pool, one_in(2) ? group : id);
	check_equal(await_and_release(id, &result), CHIME_FAILED, NULL);
	check_equal(result, times_out ? -ETIMEDOUT : -ECANCELED, NULL);
	check_equal(chime_group_close(this_round.pool, group), 0, NULL);
	check(await_and_release(group, NULL) > CHIME_COMPLETED, NULL);
}

/* ---- The end ------------------------------------------------------------- */

/* The pool may terminate under a caller that is not its task, which then does the rest itself. */
static void fork_against_shutdown(void)
{
	if (one_in(2))
		fork_or_loop(NULL);
	if (one_in(2))
		check_equal(chime_shutdown(this_round.pool, 0), 0, NULL);
	else if (one_in(2))
		check(chime_shutdown_now(this_round.pool, NULL, NULL) >= 0, NULL);
	fork_or_loop(NULL);
}

int64_t forks_play(void)
{
	scene_play("threads and tasks fork, and loop", fork_anywhere, 1 + (int)below(MAX_THREADS));
	if (!this_round.resizes)
		scene_play("pieces block until each idle worker has one", reach_idle_workers, 1);
	scene_play("pieces wait for members that need a turn", lend_from_pieces, 1);
	scene_play("a loop goes on until a task has run", loop_until_task_has_run, 1);
	scene_play("a loop goes on until it is stopped", stop_a_loop, 1);
	poke(this_round.closing, true);
	poke(this_round.shut, true);
	for (int64_t left = below(3); left > 0; left--)
		SCHEDULE(.run = fork_or_loop);
	if (one_in(2))
		scene_play("threads fork as the pool is shut down", fork_against_shutdown,
			   MAX_THREADS);
	else
		fork_or_loop(NULL);
	return scene_end_round();
}
