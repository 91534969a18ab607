/* SPDX-License-Identifier: MIT */
/*
 * Configs and tasks with any numbers in them, and structs of any size. Each struct is in a block
 * of exactly its stated size, so that ASan sees a byte too many.
 */
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

#include "config.h"

static atomic_int dones; /* [any] */
static atomic_int wakes; /* [any] */

/* [fixed] while there is a pool. A short struct may have no room for a task's .arg. */
static struct chime_pool *tested;
static int64_t suspends_for;

/* For .done_on: a pool with no workers, and one that has been shut down. */
static struct chime_pool *loop, *closed;

static void check_outputs(struct chime_pool *pool, chime_id kept)
{
	struct sized output = make_output();

	require_equal(chime_get_stats_sized(pool, (void *)output.bytes, output.size), 0);
	require(output.bytes[0] != 0xff, "the phase was not written");
	check_output(output, sizeof(struct chime_stats));
	if (kept <= 0)
		return;
	output = make_output();
	require_equal(chime_query_sized(pool, kept, (void *)output.bytes, output.size), 0);
	require(output.bytes[0] != 0xff, "the state was not written");
	check_output(output, sizeof(struct chime_status));
}

/* ---- Tasks --------------------------------------------------------------- */

/* It suspends once, if it may. It cancels itself, so that no period keeps the pool busy. */
static int run_once(void *unused)
{
	struct chime_pool *pool = tested;
	struct chime_status status;

	(void)unused;
	require_equal(chime_query(pool, chime_self(), &status), 0);
	if (!status.runs && suspends_for &&
	    !chime_suspend(chime_stop_requested() ? 0 : suspends_for))
		return 0;
	return chime_cancel(pool, chime_self());
}

static void count_done(void *arg, chime_id id, enum chime_state end, int result)
{
	require(arg && id > 0 && end >= CHIME_COMPLETED && result <= 0, ".done got bad arguments");
	dones++;
}

static void count_group_done(void *arg, chime_id id, enum chime_state end, int result)
{
	require(!arg, "a group's .done got a bad .arg");
	count_done(&dones, id, end, result);
}

static bool flags_are_invalid(const struct chime_task *task)
{
	const uint32_t pacing = CHIME_FIXED_DELAY | CHIME_SKIP_MISSED;

	if (task->flags >= CHIME_SUSPENDED << 1 ||
	    (task->flags & CHIME_SUSPENDED && (task->period || task->flags & CHIME_REUSABLE)))
		return true;
	if (task->period)
		return (task->flags & CHIME_REUSABLE) || (task->flags & pacing) == pacing;
	return (task->flags & pacing) ||
	       (task->flags & (CHIME_REUSABLE | CHIME_IGNORE_FAILURE)) == CHIME_IGNORE_FAILURE;
}

static bool task_is_invalid(const struct chime_task *task)
{
	return !task->run || task->period < 0 || task->slack < 0 || task->jitter < 0 ||
	       task->priority < CHIME_PRIORITY_MIN || task->priority > CHIME_PRIORITY_MAX ||
	       flags_are_invalid(task);
}

/* Another thread may be running it, so it may be in any state. */
static void try_changes(struct chime_pool *pool, chime_id id, bool has_period)
{
	int64_t period = pick_number();
	int err = chime_set_period(pool, id, period);

	if (period <= 0)
		require_equal(err, -EINVAL);
	else
		require(err == -ENOENT || err == (has_period ? 0 : -EINVAL), "set_period gave %d",
			err);
	err = chime_resume(pool, id);
	require(!err || err == -ENOENT, "resume gave %d", err);
	err = chime_expedite(pool, id, pick_number());
	require(!err || err == -ENOENT || err == -EBUSY || err == -EINVAL, "expedite gave %d", err);
}

static struct chime_pool *pick_target(struct chime_pool *pool)
{
	struct chime_pool *targets[] = { NULL, NULL, loop, pool, closed };

	return SCRIPT_PICK(targets);
}

static void check_task(const struct chime_task *task, bool too_big, chime_id id)
{
	if (too_big)
		require(id == -E2BIG || (id == -EINVAL && task_is_invalid(task)), "no -E2BIG");
	else if (task_is_invalid(task))
		require_equal(id, -EINVAL);
	else if (join_may_give(id, task->group, task->done_on))
		return;
	else if (task->done_on == closed)
		require_equal(id, -ESHUTDOWN);
	else
		require(id == -EAGAIN || (id > 0 && !join_must_fail(task->group, task->done_on)),
			"a task got %" PRId64, id);
}

/* Returns whether the task is owed a .done. */
static bool try_task(struct chime_pool *pool)
{
	struct chime_task task = { .run = run_once, .arg = pool, .done = count_done };
	struct sized input;
	chime_id id;

	task.delay = pick_number();
	task.period = pick_number();
	task.slack = pick_number();
	task.jitter = pick_number();
	task.priority = (int32_t)pick_number();
	task.flags = script_one_in(2) ? script_below(256) : (uint32_t)pick_number();
	task.done_on = pick_target(pool);
	task.group = pick_group_id();
	task.rank = pick_number();
	task.name = pick_text();
	input = resize(&task, sizeof(task));
	id = chime_schedule_sized(pool, (void *)input.bytes, input.size);
	free(input.bytes);
	check_task(&task, input.too_big, id);
	try_changes(pool, id, task.period);
	check_outputs(pool, task.flags & CHIME_KEEP ? id : 0);
	return id > 0 && task.done;
}

/* ---- Configs ------------------------------------------------------------- */

static void count_wake(void *context)
{
	require(!context, ".wake got a bad context");
	wakes++;
}

static void check_stall(void *context, chime_id id)
{
	require(!context && id >= 0, ".on_stall got bad arguments");
}

static void pick_config(struct chime_config *config)
{
	unsigned int choice;

	config->core_workers = (int32_t)pick_number();
	config->max_workers = (int32_t)pick_number();
	config->keep_alive = pick_number();
	config->queue_capacity = pick_number();
	config->max_tasks = pick_number();
	config->block_timeout = pick_number();
	config->spin = pick_number();
	config->stack_size = pick_number();
	config->shards = (uint32_t)pick_number();
	config->flags = (uint32_t)pick_number();
	config->on_full = (uint32_t)pick_number();
	config->clock = (uint32_t)pick_number();
	config->backend = (uint32_t)pick_number();
	choice = script_below(16);
	config->reserved = choice == 15;
	config->flags |= choice % 4 == 1 ? CHIME_MEASURE : 0;
	if (config->max_workers == CHIME_ZERO ? choice >= 7 : choice == 14)
		config->wake = count_wake;
	config->flags |= choice % 4 == 2 ? CHIME_GROW_ON_BLOCK : 0;
	config->slack = pick_number();
	config->on_stall = script_one_in(4) ? check_stall : NULL;
	config->stall_after = pick_number();

	/* Thousands of threads would make each input take seconds. */
	if (config->core_workers > FEW_WORKERS)
		config->flags &= ~CHIME_PRESTART;
}

static bool config_is_invalid(const struct chime_config *config)
{
	if (config->max_workers == CHIME_ZERO &&
	    (config->queue_capacity == CHIME_ZERO || config->on_full == CHIME_FULL_BLOCK))
		return true;
	if (config->flags & CHIME_GROW_ON_BLOCK &&
	    (config->max_workers == CHIME_ZERO || config->flags & CHIME_QUEUE_FIRST))
		return true;
	if (config->wake && config->max_workers != CHIME_ZERO)
		return true;
	if (config->max_workers && config->core_workers > 0 &&
	    config->core_workers > config->max_workers)
		return true;
	if (config->slack < CHIME_ZERO || (config->slack > 0 && config->spin > 0))
		return true;
	if (config->core_workers > CHIME_WORKERS_MAX || config->max_workers > CHIME_WORKERS_MAX ||
	    config->shards > CHIME_SHARDS_MAX)
		return true;
	return config->core_workers < CHIME_ZERO || config->max_workers < CHIME_ZERO ||
	       config->keep_alive < CHIME_ZERO || config->queue_capacity < CHIME_ZERO ||
	       config->max_tasks < CHIME_ZERO || config->block_timeout < CHIME_ZERO ||
	       config->spin < CHIME_ZERO || (config->stack_size && config->stack_size < 4096) ||
	       config->flags >= CHIME_GROW_ON_BLOCK << 1 || config->stall_after < CHIME_ZERO ||
	       config->on_full > CHIME_FULL_DROP_OLDEST || config->clock > CHIME_CLOCK_MANUAL ||
	       config->backend > CHIME_BACKEND_FUTEX || config->reserved;
}

/* Whether it asks for nothing that the system could refuse. */
static bool config_is_modest(const struct chime_config *config)
{
	return !config->stack_size && config->backend != CHIME_BACKEND_URING;
}

static void check_answer(const struct chime_config *config, bool too_big, int err)
{
	if (too_big)
		require(err == -E2BIG || (err == -EINVAL && config_is_invalid(config)),
			"no -E2BIG");
	else if (config_is_invalid(config))
		require_equal(err, -EINVAL);
	else if (config_is_modest(config))
		require_equal(err, 0);
	else
		require(!err || err == -EINVAL || err == -EAGAIN || err == -ENOMEM ||
				err == -EOPNOTSUPP,
			"chime_create() returned %d", err);
}

/* Names may have any bytes in them. */
static void check_dump(struct chime_pool *pool)
{
	FILE *file = tmpfile();

	require(file, "no temporary file");
	require_equal(chime_dump(pool, fileno(file)), 0);
	rewind(file);
	for (int byte; (byte = getc(file)) != EOF;)
		require((byte >= ' ' && byte != 0x7f) || byte == '\n', "the dump has the byte %#x",
			byte);
	require_equal(fclose(file), 0);
}

/* The first task that needs the pool wakes it, or else its termination does. */
static void use_pool(struct chime_pool *pool, const struct chime_config *config)
{
	const struct chime_config no_workers = { .max_workers = CHIME_ZERO };
	bool loop_goes_first = script_one_in(2);
	int owed = 0;

	dones = wakes = 0;
	tested = pool;
	require_equal(chime_create(&no_workers, &loop), 0);
	require_equal(chime_create(&no_workers, &closed), 0);
	require_equal(chime_shutdown(closed, 0), 0);
	require_equal(chime_before_wait(pool),
		      config->max_workers == CHIME_ZERO ? CHIME_FOREVER : -EINVAL);
	last_group = (struct last_group){ 0 };
	for (int i = 0; i < FEW_WORKERS && !script_over(); i++) {
		const struct chime_group group = { .done = count_group_done,
						   .done_on = pick_target(pool) };

		if (script_one_in(2))
			owed += try_group(pool, group, closed);
		owed += try_task(pool);
	}
	if (script_one_in(4))
		check_dump(pool);
	if (script_one_in(2))
		try_settings(pool, config);
	require_equal(chime_destroy(loop_goes_first ? loop : pool), 0);
	require_equal(chime_destroy(loop_goes_first ? pool : loop), 0);
	require_equal(chime_destroy(closed), 0);
	require_equal(dones, owed);
	require_equal(wakes, config->wake != NULL);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct chime_config config = { 0 };
	struct chime_pool *pool;
	struct sized input;
	char name[40] = "";
	int err;

	script_open(data, size);
	pick_config(&config);
	fill_text();
	suspends_for = pick_number();
	script_read(name, script_below(sizeof(name)));
	config.name = script_one_in(2) ? name : NULL;
	input = resize(&config, sizeof(config));
	err = chime_create_sized((void *)input.bytes, input.size, &pool);
	free(input.bytes);
	check_answer(&config, input.too_big, err);
	if (!err)
		use_pool(pool, &config);
	return 0;
}
