/* SPDX-License-Identifier: MIT */
/*
 * The reference model: what chime.h promises of a pool on the manual clock, kept in two arrays.
 * It never calls the library. Only one thread at a time touches it: see frame.h.
 */
#ifndef MODEL_H
#define MODEL_H

#include <chime.h>

#define MAX_TASKS 96
#define MAX_GROUPS 24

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

/* Why a group has stopped. One inside a group that has stopped gets no cause of its own. */
enum cause {
	NO_CAUSE,
	BY_WINNER,
	BY_FAILURE,
	BY_CANCEL,
	BY_TIMEOUT
};

/* What .arg points to. A task has two, so that the decorate hook has another to put in. */
struct handle {
	struct task *task;
};

__extension__ typedef __int128 wide_time;

/* A group's limits on starting, as they were given. */
struct gate {
	bool has_limits; /* it was opened with some */
	int32_t max_active, max_waiting, burst;
	int64_t interval;
	wide_time paid_until; /* when its starts so far will have used up their intervals */
};

struct group {
	struct gate gate;
	int max_running;
	bool is_closed;
	bool is_posted; /* it is over, and a waiter has left its .done to the pool */
	enum cause cause;
	bool timeout_in_doubt; /* it came together with an outer group's stop */

	const struct task *winner;
	int failure; /* the first */
	bool failure_in_doubt;
	uint64_t failed_in; /* a sighting */
	bool lost_a_member;

	struct task *holder; /* in the outermost serial group: whose callbacks are being called */
	bool holder_is_owed; /* it stands for the .done calls left to its thread, yet to begin */
	bool turns_in_doubt; /* in the outermost group with a limit */
};

/* Or a group, which is PENDING until it ends and has its timeout in .base. A "node" is either. */
struct task {
	int number;
	chime_id id; /* zero until the library has told it */
	struct chime_task spec;
	struct handle given, decorated;
	enum stage stage;
	enum route route;
	enum fate fate;
	bool timer, kept;
	struct chime_pool *given_done_on; /* .spec loses it when the loop stops */

	bool is_group;
	struct group as_group;

	/* As a member. */
	struct task *group;
	struct task *waits_in;	/* for its turn */
	uint64_t turn_asked_at; /* a tick; zero unless it waits for its turn, or has it */
	uint64_t resumed_at;	/* the tick at which its turn came, after a wait */
	int waits;		/* how many waits its thread is in, inside its run or .done */
	int held_by;		/* a thread, while it is the holder */
	bool was_returned;	/* by chime_group_next() */

	uint64_t gate_asked_at; /* a tick; zero unless it waits to start */
	bool has_started;

	/* "Suspended" lasts until the next run begins. A stop sets .cancelled, and ends nothing. */
	bool suspended, resumed;
	bool was_spared;    /* it was asked to stop in place of being dropped */
	bool suspends;	    /* the run in progress has asked to */
	int64_t resumes_at; /* with this timeout */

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
	bool cancelled_alone; /* by a call on its own id */
	int stop_reason;      /* that it has been told */
	/* Of a chime_on_stop() that is in force. The pool's monitor thread may clear it. */
	struct handle *_Atomic stop_arg;
	bool is_hooked; /* it set that before it was asked to stop */

	uint64_t runs;
	int result;
	enum chime_state end;
	bool end_in_doubt;    /* both cancelled and dropped: it may end as either */
	bool result_in_doubt; /* a group's: it hung on the order of events that came unseen */
	bool taken_back;
	bool handed_over;  /* to the loop, which has yet to make the call */
	uint64_t ended_at; /* a tick */
	uint64_t left_at;  /* the tick at which it became ENDED */
	uint64_t sighting; /* model.sighting at that tick */
};

struct model {
	struct chime_config config;
	struct task tasks[MAX_TASKS];
	struct task groups[MAX_GROUPS];
	int task_count, group_count;
	int64_t now;
	uint64_t ticks;	   /* orders the events of one instant */
	uint64_t sighting; /* while observe() follows events, whose order it cannot see: its tick */

	const struct task *awaited; /* by the innermost frame, if that is a wait */
	int loop_thread;	    /* that last called chime_run(), or zero */
	uint64_t last_chime_run;    /* the tick at which it began */

	enum chime_phase phase; /* never CHIME_TERMINATED: see model_finished() */
	bool drop_delayed, keep_periodic;
	bool is_asleep; /* since chime_before_wait(), and not yet woken */
	bool loop_is_shut;
	bool is_halted;	   /* chime_shutdown_now() is in progress, and no runner claims */
	bool is_finishing; /* the script is over, and no task may suspend */

	/* The totals. Runs whose deadline was still a range are in no bucket. */
	struct chime_stats stats;
	uint64_t runs_in_doubt, lateness_in_doubt, ends_in_doubt, queued_runs;
};

extern struct model model;
extern _Thread_local int this_thread;

#define for_each_task(each)                                                                        \
	for (struct task * (each) = model.tasks; (each) < model.tasks + model.task_count; (each)++)

#define for_each_group(each)                                                                       \
	for (struct task * (each) = model.groups; (each) < model.groups + model.group_count;       \
	     (each)++)
#define for_each_node(each)                                                                        \
	for (struct task * (each) = next_node(NULL); (each); (each) = next_node(each))
#define for_each_outer(each, node)                                                                 \
	for (struct task * (each) = (node)->group; (each); (each) = (each)->group)

static inline const char *kind_of(const struct task *node)
{
	return node->is_group ? "group" : "task";
}

static inline bool ended_together(const struct task *one, const struct task *other)
{
	return one->sighting && one->sighting == other->sighting;
}

/* model.c: the life of a task. */
int64_t time_add(int64_t time, int64_t duration);
int64_t model_deadline(int64_t time, bool absolute);
int64_t model_due_now(void);
bool model_has_worker(void);
bool model_finished(void);
bool task_is_gone(const struct task *task);
bool task_is_queued(const struct task *task);
bool task_repeats(const struct task *task);
bool model_is_shut_to(const struct task *node);
bool model_is_full(const struct task *task, bool worker_free);
bool model_offer_is_in_doubt(const struct task *task, bool worker_free);
int model_offer(struct task *task, bool worker_free);
void model_room_made(struct task *newcomer);
void model_publish(struct task *task);
void model_move(struct task *task, int64_t deadline);
void model_start_run(struct task *task);
int64_t model_next_deadline(const struct task *task);
void model_finish_run(struct task *task);
void model_resume(struct task *task);
void model_ask_to_stop(struct task *task);
void model_cancel(struct task *task);
bool model_decide_end(struct task *node, enum chime_state end);
void model_end(struct task *task, enum chime_state end);
void model_seal_fates(enum fate if_delayed);
void model_shutdown(unsigned int flags);
void model_shutdown_now(void);

/* group.c. A node is "doomed" if a group that it is in has started to cancel its members. */
struct task *next_node(struct task *node);
bool is_inside(const struct task *node, const struct task *group);
bool is_part_of(const struct task *node, const struct task *whole);
bool is_doomed(const struct task *node);
bool is_live(const struct task *node);
bool group_is_empty(const struct task *group);
bool group_has_timeout(const struct task *group);
bool group_is_due(const struct task *group);
int group_refusal(const struct task *group);
void model_close_group(struct task *group);
void model_cancel_group(struct task *group, enum cause cause);
void model_check_timeouts(const struct task *member);
void model_leave(struct task *node);

/* gate.c: limits on starting. */
struct task *outermost_gate(const struct task *node);
bool has_own_gate(const struct task *group);
int gate_count_active(const struct task *group);
int gate_count_waiting(const struct task *group);
bool gate_is_full(const struct task *group);
int64_t gate_opens_at(const struct task *group);
bool gate_is_open(const struct task *group);
bool gate_refuses(const struct task *group);
bool gate_holds_back(const struct task *task);
bool gate_pauses(const struct task *task);
struct task *gate_find_unasked(const struct task *group);
void gate_request(struct task *node);
void gate_give_up(struct task *node);
void gate_let_in(void);
void gate_change(struct task *group, struct gate limits);

/* turn.c: .max_running. */
struct task *outermost_limit(const struct task *node);
struct task *turn_holder(const struct task *node);
bool done_needs_turn(const struct task *node);
bool done_must_wait(const struct task *node);
bool turn_is_free(const struct task *task);
bool turn_is_known(const struct task *task);
bool turn_is_granted(const struct task *task);
void turn_request(struct task *task);
void turn_hold(struct task *node);
void turn_hold_for_done(struct task *node);
void turn_begin(struct task *task);
void turn_release(struct task *node);
void turn_lose_track(const struct task *task);
void turn_note_runner(void);

/* order.c: what is due, and what goes first. @armed_before leaves out what was armed since. */
bool task_is_due(const struct task *task);
bool task_is_oldest(const struct task *task);
struct task *order_find_any_due(void);
struct task *order_find_due(uint64_t armed_before);
void order_check_first(const struct task *task, uint64_t armed_before);
void order_move_clock(int64_t now);

#endif
