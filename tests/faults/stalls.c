/* SPDX-License-Identifier: MIT */
/* As scenarios.c, for the monitor, the workers that stand in for blocked ones, names and dumps. */
#include "tally.h"

#include <fcntl.h>
#include <unistd.h>

TestSuite(faults_in_stalls, .timeout = TEST_SECONDS, .fini = name_the_fault);

static void count_stall(void *stalls, chime_id id)
{
	(void)id;
	count_run(stalls);
}

static int sleep_until_stopped(void *gate)
{
	((struct gate *)gate)->arrived++;
	return chime_sleep(HOUR);
}

static void submit_despite_faults(struct chime_pool *pool, chime_fn run, struct gate *gate)
{
	chime_id id;

	while ((id = chime_submit(pool, run, gate)) < 0) {
		assert_excused(id, -EAGAIN);
		stop_faults();
	}
}

/* Whatever could not be started is started for the first task that comes after the shortage. */
static void block_two_workers(void)
{
	atomic_int stalls = 0, runs = 0;
	struct gate gate = { 0 };
	struct chime_pool *pool =
		TRY_POOL(.core_workers = 1, .flags = CHIME_GROW_ON_BLOCK, .on_stall = count_stall,
			 .context = &stalls, .stall_after = 1, .stack_size = 256 * KIB);

	if (!pool)
		return;
	submit_despite_faults(pool, sleep_until_stopped, &gate);
	submit_despite_faults(pool, gate_task, &gate);
	if (chime_submit(pool, count_run, &runs) < 0)
		ASSERT_EQ(fault_has_struck(), true);
	EVENTUALLY((runs && stalls) || fault_has_struck());
	stop_faults();
	pause_for(2 * CHIME_MS);
	runs = 0;
	accepted(chime_submit(pool, count_run, &runs));
	EVENTUALLY(gate.arrived == 2 && runs && stalls >= 2);
	gate_open(&gate);
	finish_pool(pool);
}

Test(faults_in_stalls, while_blocked_workers_are_replaced_and_reported)
{
	fail_each_request(block_two_workers);
}

static int count_named(void *count, chime_id id, const struct chime_task *task,
		       const struct chime_status *status)
{
	(void)id, (void)status;
	*(int *)count += task->name != NULL;
	return 0;
}

/* Each priority has chunks of its own, so each task has its names mapped anew. */
static void name_and_dump(void)
{
	struct chime_pool *pool = TRY_POOL(.max_workers = CHIME_ZERO);
	int named = 0, seen = 0, err, sink;
	chime_id group;

	if (!pool)
		return;
	for (int priority = 1; priority <= 2; priority++)
		named += !!OFFER(pool, .name = "named", .priority = priority, .delay = HOUR);
	ASSERT_EQ(chime_for_each(pool, count_named, &seen), 0);
	ASSERT_EQ(seen, named);
	group = chime_group_open(pool, &(struct chime_group){ .name = "group" });
	if (group < 0)
		assert_excused(group, -ENOMEM);
	sink = open("/dev/null", O_WRONLY | O_CLOEXEC);
	err = chime_dump(pool, sink);
	close(sink);
	if (err)
		assert_excused(err, -ENOMEM);
	settle(pool);
}

Test(faults_in_stalls, with_names_and_a_dump)
{
	fail_each_request(name_and_dump);
}
