/* SPDX-License-Identifier: MIT */
/* Each call_*() takes its arguments from the script, makes one call and checks the answer. */
#ifndef CALLS_H
#define CALLS_H

#include <errno.h>

#include "frame.h"
#include "script.h"
#include "trace.h"

/* play.c */
void play_in_callback(void);
int64_t pick_duration(void);
int64_t pick_time(bool absolute);
int32_t pick_priority(void);

/* call_schedule.c */
void call_schedule(void);
void call_schedule_invalid(void);

/* call_task.c */
void call_cancel(void);
void call_reset(void);
void call_expedite(void);
void call_set_period(void);
void call_query(void);
void call_wait(void);
void call_release(void);
void call_self(void);
void cancel_task(struct task *task, bool sync);

/* call_pool.c */
void call_run(void);
void call_advance(void);
void call_next_deadline(void);
void call_fd(void);
void call_before_wait(void);
void call_tune(void);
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
void observe_drop(struct task *task);
void observe_id(struct task *task, chime_id id);
void observe_end(struct task *task, int end);

/* callbacks.c */
extern int terminations;
int on_run(void *arg);
void on_done(void *arg, chime_id id, enum chime_state end, int result);
void on_take_back(void *context, const struct chime_task *spec);
void on_decorate(void *context, chime_id id, struct chime_task *spec);
void on_before_run(void *context, chime_id id, void *arg);
void on_after_run(void *context, chime_id id, void *arg, int result);
void on_terminated(void *context);
void on_wake(void *context);

#endif
