/* SPDX-License-Identifier: MIT */
/* chime_for_each(), with members among the tasks. */
#include "groups.h"

SUITE(for_each);

struct sighting {
	int visits;
	chime_id id;
	struct chime_task task;
	struct chime_status status;
};

static int note_sighting(void *context, chime_id id, const struct chime_task *task,
			 const struct chime_status *status)
{
	struct sighting *sighting = context;

	if (!sighting->id || sighting->id == id)
		*sighting = (struct sighting){ sighting->visits + 1, id, *task, *status };
	return 0;
}

static struct sighting sight(struct chime_pool *pool, chime_id id)
{
	struct sighting sighting = { .id = id };

	ASSERT_EQ(chime_for_each(pool, note_sighting, &sighting), 0);
	return sighting;
}

Test(for_each, for_each_shows_tasks_as_they_were_scheduled)
{
	struct chime_pool *pool = WORKERS(1), *loop = bare_pool();
	struct gate gate = { 0 };
	struct record holder = { .run_gate = &gate }, record = { 0 };
	const chime_id group = GROUP(pool, .max_running = 1, .timeout = HOUR);
	const int64_t deadline = chime_now(pool) + HOUR;
	struct sighting seen;

	ASSERT_EQ(sight(pool, 0).visits, 0);
	seen = sight(pool, HOLD_RUN(pool, &holder, .group = group));
	ASSERT_EQ(seen.status.state, CHIME_RUNNING);
	ASSERT_EQ(seen.task.arg == &holder && seen.task.run == record_run, true);
	seen = sight(pool, SCHEDULE(pool, RECORDED(&record), .group = group, .rank = 9));
	ASSERT_EQ(seen.visits, 1);
	ASSERT_EQ(seen.task.group, group);
	ASSERT_EQ(seen.task.rank, 9);
	ASSERT_EQ(seen.task.done == record_done, true);
	ASSERT_EQ(seen.status.state, CHIME_PENDING);
	ASSERT_EQ(seen.status.deadline, -1);
	seen = sight(pool, SCHEDULE(pool, RECORDED(&record), .delay = deadline, .period = 5,
				    .priority = -2, .flags = CHIME_ABSOLUTE, .done_on = loop));
	ASSERT_EQ(seen.task.delay, deadline);
	ASSERT_EQ(seen.task.flags & CHIME_ABSOLUTE, CHIME_ABSOLUTE);
	ASSERT_EQ(seen.task.period, 5);
	ASSERT_EQ(seen.task.priority, -2);
	ASSERT_EQ(seen.task.arg == &record && !seen.task.done && !seen.task.done_on, true);
	ASSERT_EQ(sight(pool, group).visits, 0);
	ASSERT_EQ(chime_for_each(pool, NULL, NULL), -EINVAL);
	ASSERT_EQ(chime_for_each(NULL, note_sighting, &seen), -EINVAL);
	open_and_finish(&gate, pool);
	finish_groups(loop);
}

static int cancel_visited(void *pool, chime_id id, const struct chime_task *task,
			  const struct chime_status *status)
{
	(void)task;
	(void)status;
	return chime_cancel(pool, id);
}

static int stop_at_once(void *visits, chime_id id, const struct chime_task *task,
			const struct chime_status *status)
{
	(void)id;
	(void)task;
	(void)status;
	count_run(visits);
	return 77;
}

Test(for_each, for_each_can_be_stopped_and_can_cancel_what_it_visits)
{
	struct chime_pool *pool = bare_pool();
	const chime_id group = GROUP(pool, .max_running = 1);
	atomic_int visits = 0;

	for (int i = 0; i < 15000; i++)
		SCHEDULE(pool, do_nothing, .delay = i % 2 * HOUR, .priority = i % 3,
			 .group = i % 5 ? 0 : group);
	ASSERT_EQ(chime_for_each(pool, stop_at_once, &visits), 77);
	ASSERT_EQ(visits, 1);
	ASSERT_EQ(chime_for_each(pool, cancel_visited, pool), 0);
	ASSERT_EQ(stats_of(pool).cancelled, 15000);
	finish_groups(pool);
}
