/* SPDX-License-Identifier: MIT */
/*
 * The reference model: what chime.h promises of a pool on the manual clock, kept in one array.
 * It never calls the library. Only one thread at a time touches it: see frame.h.
 */
#ifndef MODEL_H
#define MODEL_H

#include <chime.h>

#define MAX_TASKS 96

enum stage {
	REFUSED,
	ACCEPTED, /* and not yet through the decorate hook */
	PENDING,
	RUNNING,
	CLOSING, /* its end is decided, and its .done or take_back is owed */
	IN_DONE,
	ENDED,
};

/* What a scheduling call does with a task that it accepts. */
enum route {
	ROUTE_WAIT,
	ROUTE_RUN_HERE,
	ROUTE_DROP,
	ROUTE_DISPLACE
};

/* Whether the pool is to drop a pending task. Only the library can say when it has. */
enum fate {
	SAFE,
	MAY_DROP,
	MUST_DROP
};

enum step {
	STEP_BEFORE,
	STEP_RUN,
	STEP_AFTER
};

/* What .arg points to. A task has two, so that the decorate hook has another to put in. */
struct handle {
	struct task *task;
};

struct task {
	int number;
	chime_id id; /* zero until the library has told it */
	struct chime_task spec;
	struct handle given, decorated;
	enum stage stage;
	enum route route;
	enum fate fate;
	bool timer, kept;

	/* The next run. Jitter leaves its deadline a range, until the library is asked. */
	int64_t base, earliest, latest;
	uint64_t asked_at; /* the tick of the call that scheduled or last reset it */
	uint64_t armed_at; /* the tick at which it last became pending */
	int armed_by;	   /* a thread */
	bool moved;	   /* by a reset or a period: it has no place among equals */

	/* The run in progress. */
	enum step step;
	bool cancelled, reset, retry;
	int64_t reset_to;

	uint64_t runs;
	int result;
	enum chime_state end;
	bool end_in_doubt; /* both cancelled and dropped: it may end as either */
	bool taken_back;
	bool handed_over;  /* to the loop, which has yet to make the call */
	uint64_t ended_at; /* a tick */
};

struct model {
	struct chime_config config;
	struct task tasks[MAX_TASKS];
	int task_count;
	int64_t now;
	uint64_t ticks; /* orders the events of one instant */

	uint64_t last_chime_run; /* the tick at which it began */

	enum chime_phase phase; /* never CHIME_TERMINATED: see model_finished() */
	bool drop_delayed, keep_periodic;
	bool is_asleep; /* since chime_before_wait(), and not yet woken */
	bool loop_is_shut;

	/* The totals. Runs whose deadline was still a range are in no bucket. */
	struct chime_stats stats;
	uint64_t runs_in_doubt, lateness_in_doubt, ends_in_doubt;
};

extern struct model model;

#define for_each_task(each)                                                                        \
	for (struct task * (each) = model.tasks; (each) < model.tasks + model.task_count; (each)++)

/* model.c: the life of a task. */
int64_t time_add(int64_t time, int64_t duration);
int64_t model_deadline(int64_t time, bool absolute);
bool model_has_worker(void);
bool model_finished(void);
bool task_is_gone(const struct task *task);
bool task_is_queued(const struct task *task);
bool task_repeats(const struct task *task);
int model_offer(struct task *task, int thread, bool worker_free);
void model_room_made(struct task *newcomer);
void model_publish(struct task *task);
void model_move(struct task *task, int64_t deadline);
void model_start_run(struct task *task);
int64_t model_next_deadline(const struct task *task);
void model_finish_run(struct task *task);
void model_cancel(struct task *task);
void model_end(struct task *task, enum chime_state end);
void model_shutdown(unsigned int flags);
void model_shutdown_now(void);

/* order.c: what is due, and what goes first. @armed_before leaves out what was armed since. */
bool task_is_due(const struct task *task);
bool task_is_oldest(const struct task *task);
struct task *order_find_due(uint64_t armed_before);
void order_check_first(const struct task *task, uint64_t armed_before);
void order_move_clock(int64_t now);

#endif
