/* SPDX-License-Identifier: MIT */
/*
 * Scenes of waiting: tasks that fork and join, runs that block until they are stopped, members that
 * start by rank, and groups in a shutdown.
 */
#include "scene.h"

#define MAX_CHILDREN 3
#define MAX_HEIGHT 4
#define MAX_RANKED 24
#define MAX_OPENED 500

/* ---- Fork and join ------------------------------------------------------- */

/* A group, on the stack of the task that waits for it. [fixed] but for .active */
struct limit {
	chime_id id;
	struct limit *outer;
	int32_t max_running;
	bool gives_results; /* to chime_group_next(), so its members add none of their own */
	atomic_int active;  /* [any] its members that are running, and not waiting */
};

/* Its task writes, and its parent reads once it has joined it. */
struct branch {
	const struct branch *parent;
	struct limit *limit; /* or NULL */
	int height;
	int retries; /* that are left */
	int runs;    /* that went to the end */
};

/* The innermost branch that this thread is in, and which is waiting if another starts here. */
static _Thread_local const struct branch *current;

static int fork_and_join(void *arg);

static void count_active(const struct branch *branch, int change)
{
	for (struct limit *limit = branch->limit; limit; limit = limit->outer) {
		int was = atomic_fetch_add_explicit(&limit->active, change, memory_order_relaxed);

		check(was + change <= limit->max_running || !limit->max_running, NULL);
	}
}

static void open_limit(struct limit *limit, struct limit *outer, uint32_t flags)
{
	*limit = (struct limit){ .outer = outer, .max_running = (int32_t)below(4) };
	limit->id = OPEN_GROUP(.group = outer ? outer->id : 0, .max_running = limit->max_running,
			       .flags = flags);
}

static chime_id fork_branch(struct branch *child, const struct branch *parent, struct limit *limit,
			    uint32_t flags)
{
	*child = (struct branch){ parent, limit, parent->height - 1, .retries = one_in(8) };
	return SCHEDULE(fork_and_join, child, .delay = one_in(4) ? below(100 * CHIME_US) : 0,
			.flags = flags, .group = limit ? limit->id : 0, .rank = below(3));
}

/* A wait with a timeout runs nothing and lends nothing, so it needs a worker in its place. */
static int64_t any_timeout(void)
{
	return pool_grows() && one_in(4) ? FAR_OFF : CHIME_FOREVER;
}

static void join_branch(const struct branch *parent, chime_id id, int64_t timeout)
{
	count_active(parent, -1);
	check_equal(chime_wait(this_round.pool, id, timeout, NULL), CHIME_COMPLETED, NULL);
	count_active(parent, 1);
	check_equal(chime_release(this_round.pool, id), 0, NULL);
}

static void close_and_join(const struct branch *parent, struct limit *limit, int64_t timeout)
{
	check_equal(chime_group_close(this_round.pool, limit->id), 0, NULL);
	join_branch(parent, limit->id, timeout);
}

/* The last first, so that under a limit it has the others ahead of it. */
static void fork_and_join_each(const struct branch *parent, struct branch *children, int count,
			       struct limit *limit)
{
	chime_id ids[MAX_CHILDREN];

	for (int i = 0; i < count; i++)
		ids[i] = fork_branch(&children[i], parent, limit, CHIME_KEEP);
	for (int i = count; i--;)
		join_branch(parent, ids[i],
			    limit && limit == parent->limit ? CHIME_FOREVER : any_timeout());
}

static void join_one_by_one(const struct branch *parent, struct branch *children, int count)
{
	fork_and_join_each(parent, children, count, NULL);
}

static void join_under_limit(const struct branch *parent, struct branch *children, int count)
{
	struct limit limit;

	open_limit(&limit, NULL, CHIME_KEEP);
	fork_and_join_each(parent, children, count, &limit);
	close_and_join(parent, &limit, any_timeout());
}

static void join_as_they_end(const struct branch *parent, struct branch *children, int count)
{
	struct limit limit;
	chime_id id;

	open_limit(&limit, NULL, CHIME_KEEP);
	limit.gives_results = true;
	for (int i = 0; i < count; i++)
		fork_branch(&children[i], parent, &limit, CHIME_KEEP);
	for (; (id = chime_group_next(this_round.pool, limit.id, any_timeout())) > 0; count--)
		join_branch(parent, id, 0);
	check(id == -ENOENT && !count, NULL);
	close_and_join(parent, &limit, any_timeout());
}

static void join_nested(const struct branch *parent, struct branch *children, int count)
{
	struct limit outer, inner;

	open_limit(&outer, NULL, CHIME_KEEP);
	open_limit(&inner, &outer, 0);
	for (int i = 0; i < count; i++)
		fork_branch(&children[i], parent, one_in(2) ? &inner : &outer, 0);
	check_equal(chime_group_close(this_round.pool, inner.id), 0, NULL);
	close_and_join(parent, &outer, any_timeout());
}

static bool can_lend(const struct branch *branch)
{
	for (const struct limit *limit = branch->limit; limit; limit = limit->outer)
		if (limit->max_running == 1 || limit->gives_results)
			return false;
	return branch->limit;
}

/* The children need the turn that their parent has. */
static void join_in_own_group(const struct branch *parent, struct branch *children, int count)
{
	struct limit inner;

	if (one_in(2)) {
		fork_and_join_each(parent, children, count, parent->limit);
		return;
	}
	open_limit(&inner, parent->limit, CHIME_KEEP);
	for (int i = 0; i < count; i++)
		fork_branch(&children[i], parent, &inner, 0);
	close_and_join(parent, &inner, CHIME_FOREVER);
}

static const struct limit *outermost(const struct limit *limit)
{
	while (limit && limit->outer)
		limit = limit->outer;
	return limit;
}

/* A waiter runs only its own offspring, and members that may be ahead of those. */
static bool may_run_on_top_of(const struct branch *branch, const struct branch *waiter)
{
	if (branch->limit && outermost(branch->limit) == outermost(waiter->limit))
		return true;
	while (branch && branch != waiter)
		branch = branch->parent;
	return branch;
}

static int fork_and_join(void *arg)
{
	static void (*const ways[])(const struct branch *, struct branch *,
				    int) = { join_one_by_one, join_under_limit, join_as_they_end,
					     join_nested };
	struct branch children[MAX_CHILDREN], *branch = arg;
	int count = branch->height ? 1 + (int)below(MAX_CHILDREN) : 0;
	const struct branch *waiter = current;

	check(!waiter || may_run_on_top_of(branch, waiter), NULL);
	if (branch->retries-- > 0)
		return chime_reset(this_round.pool, chime_self(), below(50 * CHIME_US));
	current = branch;
	count_active(branch, 1);
	if (count)
		(can_lend(branch) && !one_in(4) ? join_in_own_group : PICK(ways))(branch, children,
										  count);
	else if (one_in(2))
		dawdle();
	for (int i = 0; i < count; i++)
		check_equal(children[i].runs, 1, NULL);
	count_active(branch, -1);
	current = waiter;
	branch->runs++;
	return 0;
}

static void grow_tree(void)
{
	struct branch ground = { .height = 2 + (int)below(MAX_HEIGHT) }, root;

	join_one_by_one(&ground, &root, 1);
	check_equal(root.runs, 1, NULL);
}

/* ---- Runs that block ----------------------------------------------------- */

/* What may stop the runs of one scene. [any] lowered or set before the call */
struct causes {
	_Atomic int64_t timeout;
	atomic_bool cancel;
};

static void check_stopped(struct causes *causes)
{
	int reason = chime_stop_reason();

	if (reason == -ETIMEDOUT)
		check(peek(causes->timeout) <= true_now() && !chime_time_left(), NULL);
	else
		check(reason == -ECANCELED && peek(causes->cancel), NULL);
}

static int block_until_stopped(void *causes)
{
	atomic_int is_stopped = false;

	check_equal(chime_on_stop(set_word, &is_stopped), 0, NULL);
	await_word(&is_stopped);
	check_stopped(causes);
	return chime_on_stop(NULL, NULL);
}

static int sleep_until_stopped(void *causes)
{
	check_equal(chime_sleep(CHIME_FOREVER), -ECANCELED, NULL);
	check_stopped(causes);
	return 0;
}

/* They take up every worker. Each gives up with zero, which must not make it the winner. */
static void stop_blocked_runs(void)
{
	int64_t delay = 1 + below(200 * CHIME_US);
	bool cancels = !one_in(4), times_out = !cancels || one_in(2), resets = one_in(2);
	bool hooks_work = cancels || has_workers() || this_round.config.on_stall;
	struct causes causes = { times_out ? true_now() + delay : CHIME_FOREVER, false };
	chime_id outer = OPEN_GROUP(.max_running = (int32_t)below(3),
				    .timeout = times_out && !resets ? delay : 0,
				    .flags = CHIME_KEEP | (one_in(2) ? CHIME_FIRST_WINS : 0));
	chime_id inner = chime_group_open(this_round.pool, &(struct chime_group){ .group = outer });
	int result;

	for (int64_t left = 1 + below(3); left > 0 && inner > 0; left--) {
		struct chime_task task = { hooks_work && one_in(2) ? block_until_stopped
								   : sleep_until_stopped,
					   &causes, .group = one_in(2) ? inner : outer };

		if (chime_schedule(this_round.pool, &task) < 0)
			check(peek(causes.timeout) <= true_now(), NULL);
	}
	dawdle();
	if (times_out && resets)
		check_equal(chime_reset(this_round.pool, outer, delay), 0, NULL);
	dawdle();
	poke(causes.cancel, cancels);
	if (cancels)
		chime_cancel(this_round.pool, outer);
	check_equal(await_and_release(outer, &result), CHIME_CANCELLED, NULL);
	check(result ? result == -ETIMEDOUT && peek(causes.timeout) <= true_now() : cancels, NULL);
}

static int outstay_timeout(void *unused)
{
	(void)unused;
	while (chime_time_left())
		nap(chime_time_left());
	return 0;
}

static int start_too_late(void *unused)
{
	(void)unused;
	fail(NULL, "a member has started after its group's timeout");
}

/* The first passes its turn on only after the timeout, which no thread may be free to notice. */
static void start_nothing_after_timeout(void)
{
	chime_id group = OPEN_GROUP(.max_running = 1, .timeout = FAR_OFF, .flags = CHIME_KEEP);
	atomic_int is_set = false;
	int result;

	SCHEDULE(await_word, &is_set, .group = group);
	SCHEDULE(outstay_timeout, .group = group);
	SCHEDULE(start_too_late, .group = group, .delay = below(2), .rank = 1);
	check_equal(chime_reset(this_round.pool, group, below(300 * CHIME_US)), 0, NULL);
	check_equal(chime_group_close(this_round.pool, group), 0, NULL);
	word_set(&is_set, true);
	check_equal(await_and_release(group, &result), CHIME_CANCELLED, NULL);
	check_equal(result, -ETIMEDOUT, NULL);
}

/* Only the timeout of the group that it is in can end what it waits for. */
static int wait_for_far_step(void *has_joined)
{
	chime_id steps = OPEN_GROUP(.group = chime_self_group(), .flags = CHIME_KEEP);
	chime_id step = SCHEDULE(do_nothing, .delay = FAR_OFF, .group = steps, .flags = CHIME_KEEP);

	set_word(has_joined);
	if (one_in(2))
		check_equal(await_and_release(step, NULL), CHIME_CANCELLED, NULL);
	check_equal(await_and_release(steps, NULL), CHIME_CANCELLED, NULL);
	return 0;
}

static void time_out_a_waiter(void)
{
	chime_id group = OPEN_GROUP(.max_running = (int32_t)below(2) * 2, .flags = CHIME_KEEP);
	atomic_int has_joined = false;

	SCHEDULE(wait_for_far_step, &has_joined, .group = group);
	await_word(&has_joined);
	dawdle();
	check_equal(chime_reset(this_round.pool, group, below(200 * CHIME_US)), 0, NULL);
	check_equal(await_and_release(group, NULL), CHIME_CANCELLED, NULL);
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

/* All the workers go for them at once. None has passed its deadline before an earlier is armed. */
static void start_timers_in_order(void)
{
	chime_id group = OPEN_GROUP(.max_running = 1, .flags = CHIME_KEEP);
	int64_t deadline = true_now() + below(300 * CHIME_US);
	struct ranked ranked[MAX_RANKED];
	int last_place = -1;

	for (int i = 0; i < MAX_RANKED; i++) {
		ranked[i] = (struct ranked){ i, &last_place };
		deadline += one_in(4) ? below(20 * CHIME_US) : 0;
		SCHEDULE(check_place, &ranked[i], .delay = deadline, .flags = CHIME_ABSOLUTE,
			 .group = group);
	}
	close_and_await(group);
	check_equal(last_place, MAX_RANKED - 1, NULL);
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
	poke(this_round.shut, true);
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

int64_t waits_play(void)
{
	scene_play("tasks fork and join", grow_tree, 1 + (int)below(MAX_THREADS));
	for (int i = 0; i < 4; i++)
		scene_play("runs block until they are stopped", stop_blocked_runs, 1);
	scene_play("a group times out between two members", start_nothing_after_timeout, 1);
	scene_play("a group times out while its member waits", time_out_a_waiter, 1);
	scene_play("members start by rank", start_by_rank, 1);
	/*
	 * One call of chime_run() can set a timer aside as too new, while another claims the next.
	 */
	if (runners_count() <= 1)
		scene_play("a serial group's timers start in order", start_timers_in_order,
			   1 + one_in(2));
	watchdog_enter("groups are opened as the pool is shut down");
	open_against_shutdown();
	return scene_end_round();
}
