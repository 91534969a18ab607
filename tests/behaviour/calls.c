/* SPDX-License-Identifier: MIT */
#include "behaviour.h"

_Thread_local struct call *call_of_thread;

static int query(struct call *call)
{
	struct chime_status status;
	const int err = chime_query(call->pool, call->id, &status);

	return err ? err : (int)status.state;
}

static int64_t dispatch(struct call *call)
{
	switch (call->verb) {
	case CALL_SCHEDULE:
		return chime_schedule(call->pool, &call->task);
	case CALL_CANCEL:
		return chime_cancel(call->pool, call->id);
	case CALL_CANCEL_SYNC:
		return chime_cancel_sync(call->pool, call->id);
	case CALL_RESET:
		return chime_reset(call->pool, call->id, call->time);
	case CALL_RESET_AT:
		return chime_reset_at(call->pool, call->id, call->time);
	case CALL_QUERY:
		return query(call);
	case CALL_WAIT:
		return chime_wait(call->pool, call->id, call->time, &call->task_result);
	case CALL_RELEASE:
		return chime_release(call->pool, call->id);
	case CALL_SELF:
		return chime_self();
	case CALL_STOP_REQUESTED:
		return chime_stop_requested();
	case CALL_SLEEP:
		return chime_sleep(call->time);
	case CALL_RUN:
		return chime_run(call->pool, call->time, call->number);
	case CALL_NEXT_DEADLINE:
		return chime_next_deadline(call->pool);
	case CALL_ADVANCE:
		return chime_advance(call->pool, call->time);
	case CALL_RESIZE:
		return chime_resize(call->pool, call->number, call->number);
	case CALL_SHUTDOWN:
		return chime_shutdown(call->pool, call->number);
	case CALL_SHUTDOWN_NOW:
		return chime_shutdown_now(call->pool, NULL, NULL);
	case CALL_AWAIT:
		return chime_await_termination(call->pool, call->time);
	case CALL_DESTROY:
		return chime_destroy(call->pool);
	}
	return -ENOSYS;
}

void make_call(struct call *call)
{
	call->begun = true;
	call->result = dispatch(call);
	call->returned = true;
}

static void *call_thread(void *arg)
{
	struct call *call = arg;

	call_of_thread = call;
	if (call->start_line)
		gate_pass(call->start_line);
	spin_for(call->handicap);
	make_call(call);
	return NULL;
}

void start_call(struct call *call)
{
	call->thread = start_thread(call_thread, call);
}

void start_blocked_call(struct call *call)
{
	start_call(call);
	EVENTUALLY(call->begun);
	await_quiet();
	ASSERT_EQ(call->returned, false);
}

int64_t result_of(struct call *call)
{
	EVENTUALLY(call->returned);
	return call->result;
}

int64_t finish_call(struct call *call)
{
	const int64_t result = result_of(call);

	join_thread(call->thread);
	return result;
}

void race_calls(struct call *calls, int count, int round)
{
	struct gate start_line = { 0 };
	unsigned int seed = round;

	for (int i = 0; i < count; i++) {
		struct call *call = &calls[(round + i) % count];

		call->start_line = &start_line;
		call->handicap = random_below(&seed, 40 * CHIME_US);
		start_call(call);
	}
	EVENTUALLY(start_line.arrived == count);
	gate_open(&start_line);
	for (int i = 0; i < count; i++) {
		finish_call(&calls[i]);
		calls[i].start_line = NULL;
	}
}

static void call_once_about(struct call *call, chime_id own)
{
	if (call->begun)
		return;
	if (!call->id)
		call->id = own;
	make_call(call);
}

int call_in_run(struct record *record)
{
	call_once_about(record->context, chime_self());
	return record->returns;
}

void call_in_done(struct record *record)
{
	call_once_about(record->context, record->id);
}
