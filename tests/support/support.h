/* SPDX-License-Identifier: MIT */
/*
 * What the Criterion tests share. A failed assertion leaves the test by longjmp(), so only the
 * test's own thread asserts, and never in a callback: callbacks record, and the test checks.
 */
#ifndef SUPPORT_H
#define SUPPORT_H

#include <chime.h>
#include <criterion/criterion.h>
#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>

/* The limits on waiting are there to catch hangs, so a build that runs slowly stretches them. */
#ifndef SLOWDOWN
#define SLOWDOWN 1
#endif

/* One limit for all: Criterion 2.4 loses track of tests whose limits differ. */
#define TEST_SECONDS (60 * SLOWDOWN)
#define SUITE(name) TestSuite(name, .timeout = TEST_SECONDS)

#define COUNT_OF(array) ((int)(sizeof(array) / sizeof((array)[0])))

/* Assertions on integers that print both values. */
#define ASSERT_THAT(a, op, b)                                                                      \
	do {                                                                                       \
		const long long left_ = (long long)(a), right_ = (long long)(b);                   \
		assert_compared(left_ op right_, left_, right_, #a " " #op " " #b, __FILE__,       \
				__LINE__);                                                         \
	} while (0)
#define ASSERT_EQ(a, b) ASSERT_THAT(a, ==, b)

void assert_compared(bool holds, long long left, long long right, const char *text,
		     const char *file, int line);

/* ---- Waiting (wait.c) ---------------------------------------------------- */

/* How long a test waits for what must happen, and a delay that no test outlives. */
#define PATIENCE (20 * CHIME_SEC * SLOWDOWN)
#define HOUR (3600 * CHIME_SEC)

/* Waits until @condition holds, and fails the test after PATIENCE. */
#define EVENTUALLY(condition)                                                                      \
	for (const int64_t since_ = real_now(); !(condition);)                                     \
	keep_waiting(since_, #condition, __FILE__, __LINE__)

void keep_waiting(int64_t since, const char *text, const char *file, int line);

/* CLOCK_MONOTONIC, and a sleep on it that is never cut short. */
int64_t real_now(void);
void pause_for(int64_t duration);

/* Gives what must not happen the time to happen. No test may need it in order to pass. */
void linger(void);

pthread_t start_thread(void *(*body)(void *), void *arg);
void join_thread(pthread_t thread);

/* ---- Gates (gate.c) ------------------------------------------------------ */

/* Holds threads until it is opened, and then stays open. Starts as all zeros. */
struct gate {
	atomic_int arrived; /* [any] threads that have reached it */
	atomic_int open;    /* [any] a futex word */
};

void gate_pass(struct gate *gate);
void gate_open(struct gate *gate);

/* A task that passes the gate @arg. */
int gate_task(void *arg);

/* The same, but it never sleeps there: to the kernel and the pool, it computes. */
int busy_gate_task(void *arg);

/* Submits @count gate tasks, one by one, and waits until each holds a worker. */
void occupy_workers(struct chime_pool *pool, struct gate *gate, int count);

/* ---- Pools (pools.c) ----------------------------------------------------- */

/* These take designated fields, as in POOL(.max_workers = 2), and assert success. */
#define POOL(...) make_pool(&(struct chime_config){ __VA_ARGS__ })
#define SCHEDULE(pool, ...) accepted(TRY_SCHEDULE(pool, __VA_ARGS__))

/* A pool on the manual clock with no workers: all runs on the test's thread. */
#define MANUAL_POOL(...) POOL(.clock = CHIME_CLOCK_MANUAL, .max_workers = CHIME_ZERO, __VA_ARGS__)

#define TRY_SCHEDULE(pool, ...) chime_schedule(pool, &(struct chime_task){ __VA_ARGS__ })

/* Also asserts that a pool with workers has the back end that the run is for. */
struct chime_pool *make_pool(const struct chime_config *config);

/* What $CHIME_BACKEND names; CHIME_BACKEND_AUTO if neither. */
enum chime_backend backend_under_test(void);

/* Shuts down now, waits, asserts that every accepted task is counted as ended, and destroys. */
void finish_pool(struct chime_pool *pool);

/* What chime_create() returns. A pool that it makes is finished at once. */
int try_create(struct chime_config config);

/* Each makes the call and asserts that it succeeded. */
chime_id accepted(chime_id id);
struct chime_stats stats_of(struct chime_pool *pool);
struct chime_config config_of(struct chime_pool *pool);
struct chime_status status_of(struct chime_pool *pool, chime_id id);
void advance(struct chime_pool *pool, int64_t duration);

/* Tasks: one does nothing, and one adds one to the atomic_int @arg. */
int do_nothing(void *arg);
int count_run(void *arg);

/* ---- Recording runs and ends (recorder.c) -------------------------------- */

#define RECORDED_RUNS 16

/*
 * What happened to one task, as in SCHEDULE(pool, RECORDED(&record), .delay = 5).
 * [test] set while the task cannot run   [run] read once .runs shows it   [done] likewise .ends
 */
struct record {
	struct chime_pool *pool;	       /* [test] optional: whose clock fills .ran_at */
	struct gate *run_gate;		       /* [test] optional: holds each run, once counted */
	struct gate *done_gate;		       /* [test] optional: holds .done, once counted */
	int (*action)(struct record *record);  /* [test] optional: ends a run, with its result */
	void (*on_end)(struct record *record); /* [test] optional: called first in .done */
	void *context;			       /* [test] for those two */
	int returns;			       /* [test] a run's result, with no .action */

	atomic_int runs;	       /* [any] runs begun */
	int64_t ran_at[RECORDED_RUNS]; /* [run] when the first runs began */
	int order;		       /* [run] of the last run, among all recorded runs */
	pthread_t run_thread;	       /* [run] */

	atomic_int ends;       /* [any] calls of .done begun */
	chime_id id;	       /* [done] */
	enum chime_state end;  /* [done] */
	int result;	       /* [done] */
	pthread_t done_thread; /* [done] */
};

#define RECORDED(record) .run = record_run, .done = record_done, .arg = (record)

int record_run(void *arg);
void record_done(void *arg, chime_id id, enum chime_state end, int result);

/* Asserts that .done was called once, with @state, after @run_count runs. */
#define ASSERT_ENDED(record, state, run_count)                                                     \
	do {                                                                                       \
		ASSERT_EQ((record)->ends, 1);                                                      \
		ASSERT_EQ((record)->end, state);                                                   \
		ASSERT_EQ((record)->runs, run_count);                                              \
	} while (0)

/* The same, after waiting for .done to begin. */
#define AWAIT_END(record, state, run_count)                                                        \
	do {                                                                                       \
		EVENTUALLY((record)->ends);                                                        \
		ASSERT_ENDED(record, state, run_count);                                            \
	} while (0)

#endif
