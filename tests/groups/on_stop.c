/* SPDX-License-Identifier: MIT */
/* chime_on_stop(), for each reason to stop a run. */
#include "groups.h"

#include <sys/socket.h>
#include <unistd.h>

SUITE(on_stop);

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

Test(on_stop, on_stop_gets_a_run_out_of_a_blocking_read)
{
	for (int asker = 0; asker < ASKERS; asker++)
		interrupt_a_read(asker);
}

Test(on_stop, a_run_does_not_end_during_its_stop)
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

Test(on_stop, a_stop_can_be_replaced_and_removed)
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
