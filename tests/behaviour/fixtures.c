/* SPDX-License-Identifier: MIT */
#include "behaviour.h"

#include <stdlib.h>

struct chime_pool *bare_pool(void)
{
	return MANUAL_POOL(.name = NULL);
}

void tally_start(void *context)
{
	struct tally *tally = context;

	tally->starts++;
}

void tally_stop(void *context)
{
	struct tally *tally = context;

	tally->last_stop = real_now();
	tally->stops++;
}

void tally_termination(void *context)
{
	struct tally *tally = context;

	tally->terminations++;
}

struct chime_task recorded(struct record *record, struct chime_task task)
{
	task.run = record_run;
	task.done = record_done;
	task.arg = record;
	return task;
}

chime_id schedule_recorded(struct chime_pool *pool, struct record *record, struct chime_task task)
{
	task = recorded(record, task);
	return accepted(chime_schedule(pool, &task));
}

chime_id hold_run(struct chime_pool *pool, struct record *record, struct chime_task task)
{
	const int before = record->run_gate->arrived;
	const chime_id id = schedule_recorded(pool, record, task);

	EVENTUALLY(record->run_gate->arrived > before);
	return id;
}

void open_and_finish(struct gate *gate, struct chime_pool *pool)
{
	gate_open(gate);
	finish_pool(pool);
}

void assert_arrivals(struct gate *gate, int count)
{
	EVENTUALLY(gate->arrived >= count);
	await_quiet();
	ASSERT_EQ(gate->arrived, count);
}

void assert_ran_in_order(const struct record *records, int count)
{
	for (int i = 0; i < count; i++) {
		EVENTUALLY(records[i].runs);
		if (i)
			ASSERT_THAT(records[i - 1].order, <, records[i].order);
	}
}

static bool is_at_rest(struct chime_pool *pool)
{
	const struct chime_stats stats = stats_of(pool);

	return stats.accepted == stats.completed + stats.failed + stats.cancelled + stats.dropped;
}

void await_rest(struct chime_pool *pool)
{
	EVENTUALLY(is_at_rest(pool));
	await_quiet();
}

void on_threads(int count, void *(*body)(void *), void *arg)
{
	pthread_t threads[count];

	for (int i = 0; i < count; i++)
		threads[i] = start_thread(body, arg);
	for (int i = 0; i < count; i++)
		join_thread(threads[i]);
}

int64_t random_below(unsigned int *seed, int64_t bound)
{
	return rand_r(seed) % bound;
}

void spin_for(int64_t duration)
{
	for (const int64_t until = real_now() + duration; real_now() < until;)
		continue;
}
