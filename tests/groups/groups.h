/* SPDX-License-Identifier: MIT */
/* What the tests of groups share, beyond the behaviour tests' fixtures. */
#ifndef GROUPS_H
#define GROUPS_H

#include "behaviour/behaviour.h"

/* These take designated fields, as in GROUP(pool, .max_running = 1). */
#define TRY_GROUP(pool, ...) chime_group_open(pool, &(struct chime_group){ __VA_ARGS__ })
#define GROUP(pool, ...) accepted(TRY_GROUP(pool, __VA_ARGS__))

/* Fields of a group whose end goes into @record. */
#define WATCHED(record) .done = record_done, .arg = (record)

#define WORKERS(count) POOL(.core_workers = (count), .max_workers = (count))

/* Asserts that .done was called once, with @state and @value. */
#define ASSERT_OUTCOME(record, state, value)                                                       \
	do {                                                                                       \
		ASSERT_EQ((record)->ends, 1);                                                      \
		ASSERT_EQ((record)->end, state);                                                   \
		ASSERT_EQ((record)->result, value);                                                \
	} while (0)

#define AWAIT_OUTCOME(record, state, value)                                                        \
	do {                                                                                       \
		EVENTUALLY((record)->ends);                                                        \
		ASSERT_OUTCOME(record, state, value);                                              \
	} while (0)

void close_group(struct chime_pool *pool, chime_id group);

/* Closes a group with CHIME_KEEP, waits for it, releases it and returns its end. */
int close_and_wait(struct chime_pool *pool, chime_id group);

/* As finish_pool(), and asserts that no group is left. */
void finish_groups(struct chime_pool *pool);

/* Runs a task, waits for it without helping, and returns its result. */
int result_of_task(struct chime_pool *pool, chime_fn run, void *arg);

/* A task that returns the int at @arg. */
int return_int(void *arg);

/* A record's .action: sleeps until the run is asked to stop, and then fails. */
int sleep_until_stopped(struct record *record);

/* Counts the callbacks that are inside at once. */
struct overlap {
	atomic_int inside, peak, entries; /* [any] */
};

void overlap_enter(struct overlap *overlap);
void overlap_leave(struct overlap *overlap);

#endif
