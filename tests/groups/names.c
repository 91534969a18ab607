/* SPDX-License-Identifier: MIT */
/* A task's name goes wherever the task is shown, and never to another task. */
#include "groups.h"

SUITE(names);

struct seen {
	int count, wrong;
};

/* Each task's .arg is its name. */
static void check_name(void *context, const struct chime_task *task)
{
	struct seen *seen = context;

	seen->count++;
	seen->wrong += task->name != task->arg;
}

static int visit(void *context, chime_id id, const struct chime_task *task,
		 const struct chime_status *status)
{
	(void)id, (void)status;
	check_name(context, task);
	return 0;
}

static void decorate(void *context, chime_id id, struct chime_task *task)
{
	(void)id;
	check_name(context, task);
}

static char names[3][8] = { "one", "two", "three" };

/* Of every kind, with and without names. */
static void add_tasks(struct chime_pool *pool, chime_id group, int count, int shift, chime_id *ids)
{
	for (int i = 0; i < count; i++) {
		char *name = (i + shift) % 5 < 3 ? names[(i + shift) % 5] : NULL;

		ids[i] = SCHEDULE(pool, do_nothing, name, .name = name, .delay = i & 1 ? HOUR : 0,
				  .period = i % 8 == 7 ? HOUR : 0, .group = i & 2 ? group : 0,
				  .flags = i & 8 ? CHIME_KEEP : 0);
	}
}

Test(names, for_each_take_back_and_decorate_are_given_them)
{
	struct seen decorated = { 0 }, visited = { 0 }, returned = { 0 };
	struct chime_pool *pool = MANUAL_POOL(.decorate = decorate, .context = &decorated);
	chime_id ids[80];

	add_tasks(pool, GROUP(pool, .name = "group", .max_running = 2), COUNT_OF(ids), 0, ids);
	ASSERT_EQ(chime_for_each(pool, visit, &visited), 0);
	ASSERT_EQ(chime_shutdown_now(pool, check_name, &returned), COUNT_OF(ids));
	ASSERT_EQ(decorated.count + visited.count + returned.count, 3 * COUNT_OF(ids));
	ASSERT_EQ(decorated.wrong + visited.wrong + returned.wrong, 0);
	finish_groups(pool);
}

Test(names, a_slot_that_is_used_again_keeps_no_old_name)
{
	struct chime_pool *pool = bare_pool();
	static chime_id ids[10000];

	for (int round = 0; round < 4; round++) {
		const chime_id group = GROUP(pool, .name = round % 2 ? "group" : NULL);
		struct seen seen = { 0 };

		add_tasks(pool, group, COUNT_OF(ids), round, ids);
		accepted(chime_submit(pool, do_nothing, NULL));
		accepted(chime_after(pool, 1, do_nothing, NULL));
		ASSERT_EQ(chime_for_each(pool, visit, &seen), 0);
		ASSERT_EQ(seen.count, COUNT_OF(ids) + 2);
		ASSERT_EQ(seen.wrong, 0);
		advance(pool, 1);
		for (int i = 0; i < COUNT_OF(ids); i++) {
			chime_cancel(pool, ids[i]);
			chime_release(pool, ids[i]);
		}
		close_group(pool, group);
	}
	finish_groups(pool);
}

/* A timer that is armed and cancelled at once may never leave its thread's cache. */
Test(names, nor_does_a_timer_that_takes_the_place_of_one_just_cancelled)
{
	struct chime_pool *pool = WORKERS(1);

	for (int i = 0; i < 300; i++) {
		char *name = i % 3 ? NULL : names[i % 2];
		const chime_id id =
			i % 3 == 2 ? chime_after(pool, HOUR, do_nothing, NULL)
				   : SCHEDULE(pool, do_nothing, name, .name = name, .delay = HOUR);
		struct seen seen = { 0 };

		ASSERT_EQ(chime_for_each(pool, visit, &seen), 0);
		ASSERT_EQ(seen.count, 1);
		ASSERT_EQ(seen.wrong, 0);
		ASSERT_EQ(chime_cancel(pool, id), 0);
	}
	finish_groups(pool);
}

Test(names, a_task_keeps_its_name_through_runs_and_resets)
{
	struct chime_pool *pool = bare_pool();
	const chime_id id =
		SCHEDULE(pool, do_nothing, names[0], .name = names[0], .flags = CHIME_REUSABLE);
	struct seen seen = { 0 };

	SCHEDULE(pool, do_nothing, names[1], .name = names[1], .period = 3);
	for (int i = 0; i < 10; i++) {
		ASSERT_EQ(chime_reset(pool, id, i % 2 ? HOUR : 1), 0);
		advance(pool, 5);
		ASSERT_EQ(chime_for_each(pool, visit, &seen), 0);
	}
	ASSERT_EQ(seen.count, 20);
	ASSERT_EQ(seen.wrong, 0);
	finish_groups(pool);
}
