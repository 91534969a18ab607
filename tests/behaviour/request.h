/* SPDX-License-Identifier: MIT */
/* A recorded task that suspends itself, as a server's request does between its reads. */
#ifndef REQUEST_H
#define REQUEST_H

#include "behaviour.h"

struct request {
	struct record record; /* first, so that record_done() takes the same argument */
	int suspensions;      /* [test] this many runs suspend, before the record's .action */
	int64_t timeout;      /* [test] of each; zero: CHIME_FOREVER */
	atomic_int reason;    /* [any] chime_stop_reason(), as the last run began */
};

/* As in SCHEDULE(pool, REQUEST(&request), .priority = 1). */
#define REQUEST(request) .run = request_run, .done = record_done, .arg = (request)

/* Fields of a task that first runs when it is resumed or asked to stop. */
#define UNTIL_RESUMED .flags = CHIME_SUSPENDED, .delay = CHIME_FOREVER

int request_run(void *arg);

/* Schedules it, and waits until its first run has returned. Drives a pool with no workers. */
#define SUSPENDED(pool, request, ...)                                                              \
	start_request(pool, request, TASK(REQUEST(request), __VA_ARGS__))
chime_id start_request(struct chime_pool *pool, struct request *request, struct chime_task task);

/*
 * Each asserts that the call succeeds. The second then has a manual clock's pool run what is due.
 */
void resume(struct chime_pool *pool, chime_id id);
void resume_and_run(struct chime_pool *pool, chime_id id);

/* Asserts that it is pending after @run_count runs. */
#define ASSERT_SUSPENDED(pool, id, run_count)                                                      \
	do {                                                                                       \
		ASSERT_EQ(status_of(pool, id).state, CHIME_PENDING);                               \
		ASSERT_EQ(status_of(pool, id).runs, run_count);                                    \
	} while (0)

#endif
