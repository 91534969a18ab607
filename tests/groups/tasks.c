/* SPDX-License-Identifier: MIT */
/* chime_try_cancel(), chime_for_each() and chime_on_stop(). */
#include "groups.h"

#include <sys/socket.h>
#include <unistd.h>

SUITE(tasks);

Test(tasks, try_cancel_ends_a_pending_task_and_leaves_a_running_one_alone)
{
	struct chime_pool *pool = WORKERS(1);
	struct gate gate = { 0 };
	struct call asked = CALL(CALL_STOP_REQUESTED);
	struct record running = { .run_gate = &gate, CALLS_IN_RUN(&asked) }, pending[2] = { 0 };
	const chime_id id = HOLD_RUN(pool, &running, .period = CHIME_MS);

	for (int i = 0; i < COUNT_OF(pending); i++) {
		ASSERT_EQ(chime_try_cancel(pool, SCHEDULE(pool, RECORDED(&pending[i]), .delay = i)),
			  0);
		ASSERT_ENDED(&pending[i], CHIME_CANCELLED, 0);
		ASSERT_EQ(chime_try_cancel(pool, pending[i].id), -ENOENT);
	}
	ASSERT_EQ(chime_try_cancel(NULL, id), -EINVAL);
	ASSERT_EQ(chime_try_cancel(pool, id), -EBUSY);
	gate_open(&gate);
	ASSERT_EQ(result_of(&asked), false);
	EVENTUALLY(running.runs > 2);
	finish_groups(pool);
}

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

Test(tasks, for_each_shows_tasks_as_they_were_scheduled)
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

Test(tasks, for_each_can_be_stopped_and_can_cancel_what_it_visits)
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

struct reader {
	int fds[2];	      /* [fixed] */
	struct gate *gate;    /* [fixed] optional: holds the .stop */
	pthread_t stopper;    /* [stop] read once .stops shows it */
	atomic_int stops;     /* [any] */
	atomic_bool is_armed; /* [any] */
};

static void hang_up(void *arg)
{
	struct reader *reader = arg;

	reader->stopper = pthread_self();
	reader->stops++;
	shutdown(reader->fds[0], SHUT_RD);
	if (reader->gate)
		gate_pass(reader->gate);
}

static int read_a_byte(struct record *record)
{
	struct reader *reader = record->context;
	const int err = chime_on_stop(hang_up, reader);
	char byte;

	reader->is_armed = true;
	return err ? err : (int)read(reader->fds[0], &byte, 1);
}

enum asker {
	BY_CANCEL,
	BY_GROUP,
	BY_SHUTDOWN,
	BY_TIMEOUT,
	BY_FAILURE,
	ASKERS
};

static void interrupt_a_read(enum asker asker)
{
	struct chime_pool *pool = WORKERS(2);
	struct reader reader = { 0 };
	struct record record = { .action = read_a_byte, .context = &reader };
	const chime_id group = GROUP(pool, .flags = CHIME_FAIL_FAST);
	int failure = -EIO;
	chime_id id;

	ASSERT_EQ(socketpair(AF_UNIX, SOCK_STREAM, 0, reader.fds), 0);
	id = SCHEDULE(pool, RECORDED(&record), .group = asker == BY_CANCEL ? 0 : group);
	EVENTUALLY(reader.is_armed);
	if (asker <= BY_GROUP)
		chime_cancel(pool, asker == BY_CANCEL ? id : group);
	if (asker == BY_SHUTDOWN)
		ASSERT_EQ(chime_shutdown_now(pool, NULL, NULL), 0);
	if (asker == BY_TIMEOUT)
		ASSERT_EQ(chime_reset(pool, group, CHIME_MS), 0);
	if (asker == BY_FAILURE)
		SCHEDULE(pool, return_int, &failure, .group = group);
	AWAIT_OUTCOME(&record, CHIME_COMPLETED, 0);
	ASSERT_EQ(ON_THIS_THREAD(reader.stopper), asker <= BY_SHUTDOWN);
	finish_groups(pool);
	ASSERT_EQ(reader.stops, 1);
	close(reader.fds[0]);
	close(reader.fds[1]);
}

Test(tasks, on_stop_gets_a_run_out_of_a_blocking_read)
{
	for (int asker = 0; asker < ASKERS; asker++)
		interrupt_a_read(asker);
}

Test(tasks, a_run_does_not_end_during_its_stop)
{
	struct chime_pool *pool = WORKERS(1);
	struct gate gate = { 0 };
	struct reader reader = { .gate = &gate };
	struct record record = { .action = read_a_byte, .context = &reader };
	struct call cancel = CALL(CALL_CANCEL, .pool = pool);

	ASSERT_EQ(socketpair(AF_UNIX, SOCK_STREAM, 0, reader.fds), 0);
	cancel.id = SCHEDULE(pool, RECORDED(&record));
	EVENTUALLY(reader.is_armed);
	start_blocked_call(&cancel);
	ASSERT_EQ(chime_cancel(pool, cancel.id), -EBUSY);
	ASSERT_EQ(record.ends, 0);
	gate_open(&gate);
	ASSERT_EQ(finish_call(&cancel), -EBUSY);
	AWAIT_END(&record, CHIME_COMPLETED, 1);
	ASSERT_EQ(reader.stops, 1);
	finish_groups(pool);
	close(reader.fds[0]);
	close(reader.fds[1]);
}

static void count_stop(void *stops)
{
	count_run(stops);
}

/* Returns the calls of each of three, as digits: replaced, in force, and set too late. */
static int replace_stop(void *pool)
{
	atomic_int stops[3] = { 0 };

	chime_on_stop(count_stop, &stops[0]);
	chime_on_stop(count_stop, &stops[1]);
	chime_cancel(pool, chime_self());
	chime_cancel(pool, chime_self());
	chime_on_stop(count_stop, &stops[2]);
	chime_on_stop(NULL, NULL);
	return stops[0] * 100 + stops[1] * 10 + stops[2];
}

static atomic_int stray_stops;

static int leave_stop(void *arg)
{
	(void)arg;
	return chime_on_stop(count_stop, &stray_stops);
}

static int remove_stop(void *pool)
{
	leave_stop(NULL);
	chime_on_stop(NULL, NULL);
	return chime_cancel(pool, chime_self());
}

static int cancel_self(void *pool)
{
	return chime_cancel(pool, chime_self());
}

Test(tasks, a_stop_can_be_replaced_and_removed)
{
	struct chime_pool *pool = WORKERS(1);

	ASSERT_EQ(leave_stop(NULL), -EINVAL);
	ASSERT_EQ(result_of_task(pool, replace_stop, pool), 11);
	ASSERT_EQ(result_of_task(pool, remove_stop, pool), -EBUSY);
	ASSERT_EQ(result_of_task(pool, leave_stop, NULL), 0);
	ASSERT_EQ(result_of_task(pool, cancel_self, pool), -EBUSY);
	finish_groups(pool);
	ASSERT_EQ(stray_stops, 0);
}
