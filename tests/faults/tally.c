/* SPDX-License-Identifier: MIT */
/* The scenarios' own books of what they have offered to a pool. */
#include "tally.h"

struct tally tallies[TASKS_MAX];
atomic_int offered;

static int tally_run(void *arg)
{
	((struct tally *)arg)->runs++;
	return 0;
}

static void tally_end(void *arg, chime_id id, enum chime_state end, int result)
{
	(void)id, (void)end, (void)result;
	((struct tally *)arg)->ends++;
}

void assert_excused(int64_t error, int or_else)
{
	if (error != -ENOMEM)
		ASSERT_EQ(error, or_else);
	ASSERT_EQ(fault_has_struck(), true);
}

struct tally *offer(struct chime_pool *pool, struct chime_task task)
{
	struct tally *tally = &tallies[offered++];

	task.run = tally_run;
	task.done = tally_end;
	task.arg = tally;
	tally->id = chime_schedule(pool, &task);
	if (tally->id > 0)
		return tally;
	assert_excused(tally->id, -EAGAIN);
	return NULL;
}

struct chime_pool *try_pool(struct chime_config config)
{
	struct chime_pool *pool = NULL;
	const int err = chime_create(&config, &pool);

	if (!err)
		return pool;
	/* Asked for by name, io_uring must be tried out, and that takes a thread. */
	if (backend_under_test() == CHIME_BACKEND_URING && config.max_workers != CHIME_ZERO)
		assert_excused(err, err == -EAGAIN ? -EAGAIN : -EOPNOTSUPP);
	else
		assert_excused(err, config.flags & CHIME_PRESTART ? -EAGAIN : -ENOMEM);
	return NULL;
}

/* Destroys the pool, with faults still on, and checks its books against ours. */
void settle(struct chime_pool *pool)
{
	const struct chime_stats stats = stats_of(pool);
	uint64_t refused = 0;

	finish_pool(pool);
	for (int i = 0; i < offered; i++) {
		ASSERT_EQ(tallies[i].ends, tallies[i].id > 0);
		if (tallies[i].id < 0)
			ASSERT_EQ(tallies[i].runs, 0);
		refused += tallies[i].id < 0;
	}
	ASSERT_EQ(stats.rejected, refused);
	ASSERT_EQ(stats.accepted, offered - refused);
}

/* Once the shortage is over, the pool is as good as new. */
struct tally *recover(struct chime_pool *pool)
{
	struct tally *task;

	stop_faults();
	task = OFFER(pool, .priority = 2);
	ASSERT_EQ(!task, false);
	return task;
}

void await_one_run(const struct tally *task)
{
	if (!task)
		return;
	EVENTUALLY(task->ends);
	ASSERT_EQ(task->runs, 1);
}
