/* SPDX-License-Identifier: MIT */
/*
 * Configs and tasks with any numbers in them, and structs of any size. Each struct is in a block
 * of exactly its stated size, so that ASan sees a byte too many.
 */
#include <chime.h>
#include <errno.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "fuzz.h"

#define EXTRA 24
#define FEW_WORKERS 4

static atomic_int dones; /* [any] */
static atomic_int wakes; /* [any] */

/* For .done_on: a pool with no workers, and one that has been shut down. */
static struct chime_pool *loop, *closed;

/* ---- Making inputs ------------------------------------------------------- */

static int64_t pick_number(void)
{
	static const int64_t edges[] = { CHIME_ZERO, -2,	1,
					 2,	     3,		CHIME_WORKERS_MAX,
					 INT32_MAX,  INT32_MIN, 1 << 20,
					 INT64_MAX,  INT64_MIN };
	int64_t number = 0;

	switch (script_below(8)) {
	case 5:
		return script_below(8);
	case 6:
		return SCRIPT_PICK(edges);
	case 7:
		script_read(&number, sizeof(number));
	}
	return number;
}

/* Whole words only: half of a function's address would be the caller's fault. */
static size_t pick_size(size_t known)
{
	return script_one_in(3) ? script_below((known + EXTRA) / 8 + 1) * 8 : known;
}

struct sized {
	uint8_t *bytes;
	size_t size;
	bool too_big; /* it has a field set that the library cannot know */
};

/* Copies @fields into a block of a random size, and clears those of them that did not fit. */
static struct sized resize(void *fields, size_t known)
{
	struct sized input = { .size = pick_size(known) };
	size_t common = input.size < known ? input.size : known;

	input.bytes = calloc(input.size ? input.size : 1, 1);
	require(input.bytes, "out of memory");
	memcpy(input.bytes, fields, common);
	memset((uint8_t *)fields + common, 0, known - common);
	input.too_big = input.size > known && script_one_in(2);
	if (input.too_big)
		input.bytes[known + script_below(input.size - known)] = 1;
	return input;
}

/* ---- Outputs ------------------------------------------------------------- */

static struct sized make_output(void)
{
	struct sized output = { .size = 1 + script_below(128) * 4 + script_below(4) };

	output.bytes = malloc(output.size);
	require(output.bytes, "out of memory");
	memset(output.bytes, 0xff, output.size);
	return output;
}

static void check_output(struct sized output, size_t known)
{
	require(output.bytes[0] != 0xff, "the first field was not written");
	for (size_t i = known; i < output.size; i++)
		require_equal(output.bytes[i], 0);
	free(output.bytes);
}

static void check_outputs(struct chime_pool *pool, chime_id kept)
{
	struct sized output = make_output();

	require_equal(chime_get_stats_sized(pool, (void *)output.bytes, output.size), 0);
	check_output(output, sizeof(struct chime_stats));
	if (kept <= 0)
		return;
	output = make_output();
	require_equal(chime_query_sized(pool, kept, (void *)output.bytes, output.size), 0);
	check_output(output, sizeof(struct chime_status));
}

/* ---- Tasks --------------------------------------------------------------- */

/* It cancels itself, so that no period keeps the pool busy. */
static int run_once(void *pool)
{
	return chime_cancel(pool, chime_self());
}

static void count_done(void *arg, chime_id id, enum chime_state end, int result)
{
	require(arg && id > 0 && end >= CHIME_COMPLETED && result <= 0, ".done got bad arguments");
	dones++;
}

static bool flags_are_invalid(const struct chime_task *task)
{
	const uint32_t pacing = CHIME_FIXED_DELAY | CHIME_SKIP_MISSED;

	if (task->flags >= CHIME_KEEP << 1)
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
	err = chime_expedite(pool, id, pick_number());
	require(!err || err == -ENOENT || err == -EBUSY || err == -EINVAL, "expedite gave %d", err);
}

/* Returns whether the task is owed a .done. */
static bool try_task(struct chime_pool *pool)
{
	struct chime_task task = { .run = run_once, .arg = pool, .done = count_done };
	struct chime_pool *targets[] = { NULL, NULL, loop, pool, closed };
	struct sized input;
	chime_id id;

	task.delay = pick_number();
	task.period = pick_number();
	task.slack = pick_number();
	task.jitter = pick_number();
	task.priority = (int32_t)pick_number();
	task.flags = script_one_in(2) ? script_below(256) : (uint32_t)pick_number();
	task.done_on = SCRIPT_PICK(targets);
	input = resize(&task, sizeof(task));
	id = chime_schedule_sized(pool, (void *)input.bytes, input.size);
	free(input.bytes);

	if (input.too_big)
		require(id == -E2BIG || (id == -EINVAL && task_is_invalid(&task)), "no -E2BIG");
	else if (task_is_invalid(&task))
		require_equal(id, -EINVAL);
	else if (task.done_on == closed)
		require_equal(id, -ESHUTDOWN);
	else
		require(id > 0 || id == -EAGAIN, "a good task got %" PRId64, id);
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
	if (config->max_workers == CHIME_ZERO ? choice >= 7 : choice == 14)
		config->wake = count_wake;
	config->slack = pick_number();

	/* Thousands of threads would make each input take seconds. */
	if (config->core_workers > FEW_WORKERS)
		config->flags &= ~CHIME_PRESTART;
}

static bool config_is_invalid(const struct chime_config *config)
{
	if (config->max_workers == CHIME_ZERO &&
	    (config->queue_capacity == CHIME_ZERO || config->on_full == CHIME_FULL_BLOCK))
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
	       config->flags >= CHIME_KEEP_SIGMASK << 1 ||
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

/* The first task that needs the pool wakes it, or else its termination does. */
static void use_pool(struct chime_pool *pool, const struct chime_config *config)
{
	const struct chime_config no_workers = { .max_workers = CHIME_ZERO };
	bool loop_goes_first = script_one_in(2);
	int owed = 0;

	dones = wakes = 0;
	require_equal(chime_create(&no_workers, &loop), 0);
	require_equal(chime_create(&no_workers, &closed), 0);
	require_equal(chime_shutdown(closed, 0), 0);
	require_equal(chime_before_wait(pool),
		      config->max_workers == CHIME_ZERO ? CHIME_FOREVER : -EINVAL);
	for (int i = 0; i < FEW_WORKERS && !script_over(); i++)
		owed += try_task(pool);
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
