/* SPDX-License-Identifier: MIT */
/* Programs whose structs are those of an earlier release, or of a later header. */
#include "loops.h"

#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

/* Of 0.1.0, on every 64-bit machine. */
#define OLD_TASK_SIZE 64
#define OLD_CONFIG_SIZE 144

#define LATER_FIELDS 64

SUITE(sizes);

Test(sizes, what_follows_an_old_config_is_not_read)
{
	const struct chime_config old = { .max_workers = 1 };
	struct chime_config config;
	struct chime_pool *pool;

	ASSERT_EQ(offsetof(struct chime_config, slack), OLD_CONFIG_SIZE);
	memset(&config, 0x80, sizeof(config));
	memcpy(&config, &old, OLD_CONFIG_SIZE);
	ASSERT_EQ(chime_create_sized(&config, OLD_CONFIG_SIZE, &pool), 0);
	finish_pool(pool);
}

Test(sizes, nor_what_follows_an_old_task_on_the_short_way_or_the_long)
{
	struct chime_pool *pool = MANUAL_POOL(0);

	for (int32_t priority = 0; priority < 2; priority++) {
		struct record record = { 0 };
		const struct chime_task old = { RECORDED(&record), .priority = priority };
		struct chime_task task;

		memset(&task, 0x80, sizeof(task));
		memcpy(&task, &old, OLD_TASK_SIZE);
		accepted(chime_schedule_sized(pool, &task, OLD_TASK_SIZE));
		advance(pool, 0);
		ASSERT_ENDED(&record, CHIME_COMPLETED, 1);
	}
	ASSERT_EQ(offsetof(struct chime_task, group), OLD_TASK_SIZE);
	finish_pool(pool);
}

/* A struct of 0.2.0, at the very end of what the program owns. */
static void *before_a_hole(const void *value, size_t size)
{
	const size_t page = (size_t)sysconf(_SC_PAGESIZE);
	char *pages =
		mmap(NULL, 2 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	ASSERT_EQ(mprotect(pages + page, page, PROT_NONE), 0);
	return memcpy(pages + page - size, value, size);
}

Test(sizes, no_call_goes_past_a_struct_of_0_2_0)
{
	const size_t config_size = offsetof(struct chime_config, on_stall);
	const size_t task_size = offsetof(struct chime_task, name);
	const size_t group_size = offsetof(struct chime_group, name);
	const size_t status_size = offsetof(struct chime_status, elapsed);
	const size_t stats_size = offsetof(struct chime_stats, longest_elapsed);
	struct gate gate = { 0 };
	struct chime_config *config = before_a_hole(&(struct chime_config){ 0 }, config_size);
	struct chime_group *group = before_a_hole(&(struct chime_group){ 0 }, group_size);
	struct chime_task *task =
		before_a_hole(&(struct chime_task){ gate_task, .arg = &gate }, task_size);
	struct chime_status *status = before_a_hole(&(struct chime_status){ 0 }, status_size);
	struct chime_stats *stats = before_a_hole(&(struct chime_stats){ 0 }, stats_size);
	struct chime_pool *pool;
	chime_id id;

	ASSERT_EQ(config_size, 160);
	ASSERT_EQ(task_size, 88);
	ASSERT_EQ(group_size, 48);
	ASSERT_EQ(status_size, 24);
	ASSERT_EQ(chime_create_sized(config, config_size, &pool), 0);
	accepted(chime_schedule_sized(pool, task, task_size));
	task->group = accepted(chime_group_open_sized(pool, group, group_size));
	id = accepted(chime_schedule_sized(pool, task, task_size));
	EVENTUALLY(gate.arrived == 2);
	ASSERT_EQ(chime_query_sized(pool, id, status, status_size), 0);
	ASSERT_EQ(status->state, CHIME_RUNNING);
	ASSERT_EQ(chime_get_stats_sized(pool, stats, stats_size), 0);
	ASSERT_EQ(stats->running, 2);
	ASSERT_EQ(chime_get_config_sized(pool, config, config_size), 0);
	ASSERT_EQ(config->keep_alive, 60 * CHIME_SEC);
	gate_open(&gate);
	finish_pool(pool);
}

/* The library refuses it with -E2BIG unless all the fields that it does not know are zero. */
static void schedule_as_a_later_program(void *next_pool, const struct chime_task *task)
{
	chime_schedule_sized(next_pool, task, sizeof(*task) + LATER_FIELDS);
}

static void decorate_as_a_later_program(void *next_pool, chime_id id, struct chime_task *task)
{
	(void)id;
	schedule_as_a_later_program(next_pool, task);
}

__attribute__((noinline)) static void soil_the_stack(void)
{
	volatile char dirt[8192];

	for (size_t i = 0; i < sizeof(dirt); i++)
		dirt[i] = 1;
}

Test(sizes, zeros_follow_a_task_that_is_handed_to_a_callback)
{
	struct chime_pool *next = MANUAL_POOL(0);
	struct chime_pool *pool =
		MANUAL_POOL(.decorate = decorate_as_a_later_program, .context = next);

	soil_the_stack();
	accepted(chime_submit(pool, do_nothing, NULL));
	ASSERT_EQ(stats_of(next).accepted, 1);
	soil_the_stack();
	ASSERT_EQ(chime_shutdown_now(pool, schedule_as_a_later_program, next), 1);
	ASSERT_EQ(stats_of(next).accepted, 2);
	finish_pool(pool);
	finish_pool(next);
}
