/* SPDX-License-Identifier: MIT */
/*
 * The calls and callbacks in progress, which form one stack across all threads. Only the thread
 * on top runs: a thread that starts another waits for it, and the pool's worker, if there is one,
 * may enter a callback only while the thread below has lent it the baton.
 */
#ifndef FRAME_H
#define FRAME_H

#include "model.h"

#define WORKER_THREAD 0

enum frame_kind {
	/* Calls that can call back. */
	IN_SCHEDULE,
	IN_CANCEL_OR_RESET, /* or the opening or closing of a group */
	IN_WAIT,	    /* on a runner, or for what has been stopped */
	IN_AWAIT,	    /* chime_await_termination(), in a pool with no workers */
	IN_CHIME_RUN,
	IN_ADVANCE,
	IN_SHUTDOWN,
	IN_DESTROY,
	/* Callbacks. */
	IN_TASK,
	IN_HOOK,
};

struct frame {
	enum frame_kind kind;
	struct task *task; /* what it is about, if anything */
	int64_t target;	   /* IN_ADVANCE: where the clock is to stop */
	bool is_outside;   /* IN_WAIT: it is not on a runner */
	bool takes_back;   /* IN_SHUTDOWN */

	/* Kept by frame.c and the callbacks. */
	struct frame *below;
	int thread, tid, depth;
	uint64_t began; /* a value of model.ticks */
	int runs, drops, drops_in_doubt;
};

extern struct chime_pool *pool;
extern struct frame *top;

#define for_each_frame(each) for (struct frame * (each) = top; (each); (each) = (each)->below)

void frame_push(struct frame *frame);
void frame_pop(void);

/* The innermost frame of a kind, on any thread. */
struct frame *frame_find(enum frame_kind kind);

/* Whether this thread is in a callback: of @task, or of anything if that is NULL. */
bool in_callback(const struct task *task);

/* Likewise: of @node, or of anything inside it. */
bool in_callback_within(const struct task *node);

bool shutdown_in_progress(void);

/* The task whose .run this thread is in. */
struct task *running_here(void);

/* Whether the thread of @frame is running the pool's tasks there. */
bool is_on_runner(const struct frame *frame);

bool worker_is_free(void);

/* Whether a task can become due now without the worker claiming it out of turn. */
bool may_wake_worker(void);

/*
 * Likewise, for a call that can stop a suspended task or open a gate, and then go on to call back.
 */
bool may_free_work(void);

/* The baton starts out with the main thread. */
void baton_init(void);
void baton_give(void);
void baton_take(void);

#endif
