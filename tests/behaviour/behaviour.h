/* SPDX-License-Identifier: MIT */
/* What the behaviour tests share, beyond support.h. */
#ifndef BEHAVIOUR_H
#define BEHAVIOUR_H

#include "support/support.h"

/*
 * A test that is played on two manual-clock pools, without workers and with one. Its body has
 * @pool, and finishes it.
 */
#define MANUAL_TEST(suite, name)                                                                   \
	static void suite##_##name##_on(struct chime_pool *pool);                                  \
	Test(suite, name)                                                                          \
	{                                                                                          \
		suite##_##name##_on(bare_pool());                                                  \
		suite##_##name##_on(POOL(.clock = CHIME_CLOCK_MANUAL, .max_workers = 1));          \
	}                                                                                          \
	static void suite##_##name##_on(struct chime_pool *pool)

#define TASK(...) ((struct chime_task){ __VA_ARGS__ })
#define ON_THIS_THREAD(thread) (pthread_equal(thread, pthread_self()) != 0)

/* ---- Library calls made elsewhere (calls.c) ------------------------------ */

enum verb {
	CALL_SCHEDULE,
	CALL_CANCEL,
	CALL_CANCEL_SYNC,
	CALL_RESET,
	CALL_RESET_AT,
	CALL_QUERY, /* its result is the state */
	CALL_WAIT,
	CALL_RELEASE,
	CALL_SELF,
	CALL_STOP_REQUESTED,
	CALL_SLEEP,
	CALL_RUN,
	CALL_NEXT_DEADLINE,
	CALL_ADVANCE,
	CALL_RESIZE,
	CALL_SHUTDOWN,
	CALL_SHUTDOWN_NOW,
	CALL_AWAIT,
	CALL_DESTROY,
};

/*
 * One call, to be made on another thread or in a callback.
 * [test] set beforehand   [caller] read once .returned shows it
 */
struct call {
	enum verb verb;		 /* [test] */
	struct chime_pool *pool; /* [test] */
	chime_id id;		 /* [test] in a callback, zero means its own task */
	int64_t time;		 /* [test] the delay, deadline, timeout or duration */
	int number;		 /* [test] the limit, flags or size */
	struct chime_task task;	 /* [test] */
	struct gate *start_line; /* [test] optional */
	int64_t handicap;	 /* [test] how long to spin after the start line */
	pthread_t thread;	 /* [test] */

	atomic_bool begun, returned; /* [any] */
	int64_t result;		     /* [caller] */
	int task_result;	     /* [caller] what chime_wait() stored */
};

/* As in CALL(CALL_CANCEL, .pool = pool, .id = id). */
#define CALL(...) ((struct call){ .verb = __VA_ARGS__ })

void make_call(struct call *call);

/* Each makes the call on a new thread; the second asserts that it goes to sleep there. */
void start_call(struct call *call);
void start_blocked_call(struct call *call);

/* The call that this thread was started for, or NULL. */
extern _Thread_local struct call *call_of_thread;

/* Waits for a started call, and returns its result. */
int64_t finish_call(struct call *call);

/* Makes the calls at once, each a few microseconds late by an amount that @round decides. */
void race_calls(struct call *calls, int count, int round);

/* Fields of a struct record whose first run, or whose .done, makes @call. */
#define CALLS_IN_RUN(call) .action = call_in_run, .context = (call)
#define CALLS_IN_DONE(call) .on_end = call_in_done, .context = (call)

int call_in_run(struct record *record);
void call_in_done(struct record *record);

/* Returns the result of a call that a callback makes, once it has. */
int64_t result_of(struct call *call);

/* ---- The threads of this process, as the kernel sees them (threads.c) ---- */

struct census {
	int threads, awake;
	long switches;
};

/* Of the other threads whose names begin with @prefix. */
struct census take_census(const char *prefix);

/* Waits until every other thread sleeps: workers are then idle or stuck, and callers blocked. */
void await_quiet(void);

/*
 * Waits until no thread whose name begins with @prefix has run for a good while. Workers that have
 * been busy may first wake a few times: to end a back-off, or to give a backlog's memory back.
 */
void await_silence(const char *prefix);

int64_t read_clock(clockid_t clock);

/* ---- Fixtures (fixtures.c) ----------------------------------------------- */

/* A manual-clock pool with no workers and nothing else set. */
struct chime_pool *bare_pool(void);

/* Calls of the hooks that concern no task, as in POOL(TALLIED(&tally)). */
struct tally {
	atomic_int starts, stops, terminations; /* [any] */
	_Atomic int64_t last_stop;		/* [any] by real_now() */
};

#define TALLIED(tally)                                                                             \
	.context = (tally), .worker_start = tally_start, .worker_stop = tally_stop,                \
	.terminated = tally_termination

void tally_start(void *context);
void tally_stop(void *context);
void tally_termination(void *context);

/* @task with the callbacks of @record, and scheduling that. */
struct chime_task recorded(struct record *record, struct chime_task task);
chime_id schedule_recorded(struct chime_pool *pool, struct record *record, struct chime_task task);

/* The same, and waits until the run is held at the record's .run_gate. */
#define HOLD_RUN(pool, record, ...) hold_run(pool, record, TASK(__VA_ARGS__))
chime_id hold_run(struct chime_pool *pool, struct record *record, struct chime_task task);

void open_and_finish(struct gate *gate, struct chime_pool *pool);

/* Asserts that @count threads reach @gate, and then no more. */
void assert_arrivals(struct gate *gate, int count);

/* Asserts that each of the records runs, and before the next one. */
void assert_ran_in_order(const struct record *records, int count);

/* Waits until nothing is pending or running, and the workers sleep. */
void await_rest(struct chime_pool *pool);

/* Calls @body on @count new threads at once, and joins them. */
void on_threads(int count, void *(*body)(void *), void *arg);

/* A number below @bound, from a sequence that @seed holds. */
int64_t random_below(unsigned int *seed, int64_t bound);

void spin_for(int64_t duration);

#endif
