/* SPDX-License-Identifier: MIT */
/* Each call_*() takes its arguments from the script, makes one call and checks the answer. */
#ifndef CALLS_H
#define CALLS_H

#include <errno.h>

#include "frame.h"
#include "script.h"
#include "trace.h"

/* Past this many runs every task cancels itself, so that any chime_advance() comes to an end. */
#define MAX_RUNS 300

/* play.c */
extern bool uses_suspension, uses_gates;
void play_in_callback(void);
int64_t pick_duration(void);
int64_t pick_time(bool absolute);
int32_t pick_priority(void);

/* call_schedule.c */
void call_schedule(void);
void call_submit(void);
void call_schedule_member(void);
void call_schedule_in(struct task *group, bool queued);
void call_schedule_invalid(void);
struct chime_pool *pick_done_on(const struct task *group);

/* call_task.c */
void call_cancel(void);
void call_try_cancel(void);
void call_reset(void);
void call_reset_waiter(void);
void call_expedite(void);
void call_set_period(void);
void call_query(void);
void call_release(void);
void cancel_and_check(struct task *task, bool sync);
void check_status(struct task *task, const struct chime_status *status);
struct task *pick_task(void);
struct task *pick_node(void);

/* call_group.c */
void call_group_open(void);
void call_group_close(void);
void call_group_cancel(void);
void call_group_reset(void);
void close_group(struct task *group);
struct task *pick_group(void);
bool join_is_refused(const struct task *node);
void check_refusal(const struct task *node, chime_id got);

/* call_gate.c */
struct gate pick_gate(void);
struct chime_group describe_gate(struct gate gate);
void call_set_limits(void);
void check_gate_status(const struct task *group, const struct chime_status *status);
bool waits_at_own_gate(const struct task *task);
bool drain_is_in_doubt(void);
void observe_pauses(void);
void observe_gates(void);

/* call_suspend.c */
void call_suspend(void);
void call_resume(void);
bool may_be_set_aside(const struct task *task);
void note_take_back(void);
void observe_suspended(struct task *task);
void wake_the_stopped(void);

/* call_wait.c */
void call_wait(void);
void call_group_next(void);
void poll_next(const struct task *group);
void call_help(void);
void call_batch(void);
bool cancel_and_help(struct task *node);
bool would_deadlock(const struct task *node);

/* call_self.c */
void call_self(void);
void call_on_stop(void);
void await_stops(const struct task *group);
void require_stops_called(void);

/* call_fork.c */
void call_fork_join(void);
void call_parallel_for(void);

/* call_inspect.c */
void call_for_each(void);
void call_wait_idle(void);
void call_tune(void);
void call_settings(void);

/* call_dump.c */
const char *pick_name(void);
void call_dump(void);

/* call_pool.c */
void call_run(void);
void call_advance(void);
void call_next_deadline(void);
void call_fd(void);
void call_before_wait(void);
void call_shutdown(void);
void call_await(void);
void call_destroy(void);

/* Ends the call on top of the stack, and checks that it has left nothing undone. */
void call_end(void);

/* call_loop.c. A script that has no loop has NULL for its pool. */
void loop_open(void);
void loop_close(void);
struct chime_pool *loop_pool(void);
void loop_note_done(struct task *task, chime_id id, enum chime_state end, int result);
void call_loop(void);

/* stats.c */
void stats_begin(void);
void call_stats(void);

/* observe.c */
void observe(const struct task *except);
void observe_removal(struct task *task, enum chime_state end);
void observe_id(struct task *task, chime_id id);
void observe_end(struct task *task, int end);
void observe_result(struct task *node, int result);

/* observe_group.c */
bool top_runs_tasks(void);
bool observe_is_cancelled(const struct task *node);
bool is_swept(const struct task *node);
bool observe_timeout(void);
void observe_cancels(void);
void observe_closes(void);
void require_cancels_complete(const struct task *group);

/* callbacks.c */
extern int terminations;
bool is_on_monitor(void);
int on_run(void *arg);
void on_done(void *arg, chime_id id, enum chime_state end, int result);
void on_take_back(void *context, const struct chime_task *spec);
void on_decorate(void *context, chime_id id, struct chime_task *spec);
void on_before_run(void *context, chime_id id, void *arg);
void on_after_run(void *context, chime_id id, void *arg, int result);
void on_terminated(void *context);
void on_wake(void *context);

#endif
