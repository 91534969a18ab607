/* SPDX-License-Identifier: MIT */
/*
 * What this thread is in the middle of. Callbacks nest, as each may call into any pool, so each has
 * a frame on the stack, in one chain. Nothing in the chain can end before the thread has returned
 * from the frames inside it, which is how a wait finds that it would deadlock. No lock is held in a
 * callback.
 */
#pragma once

#include "workers/pool.h"

#pragma GCC visibility push(hidden)

enum callback_kind {
	IN_RUNNER,  /* no callback: the frame from which a runner claims its tasks */
	IN_RUN,	    /* .run */
	IN_DONE,    /* .done */
	IN_HOOK,    /* any other function of the program's */
	OWING_DONE, /* no callback: a member whose .done this thread has yet to call */
};

struct callback {
	struct callback *outer;
	struct chime_pool *pool;
	struct runner_record *record; /* of the runner that it is called by, or NULL */
	struct slot *slot;	      /* with .id, its task; both are zero if it has none */
	chime_id id;
	const struct callback
		*stops; /* for a stop hook: another thread's run, which waits for it */
	uint8_t kind;	/* enum callback_kind */
	bool retries;	/* the task has reset itself */
	bool is_hooked; /* the run has called chime_on_stop() */
};

/* A task for a callback, with zeros where a program built with a later header has more fields. */
struct padded_task {
	struct chime_task task;
	uint64_t room[32];
};

extern THREAD_LOCAL struct callback *callback_innermost;

/* For a worker's thread. */
extern THREAD_LOCAL struct callback_worker {
	struct chime_pool *pool;
	struct runner_record
		*record; /* NULL in .worker_start and .worker_stop, where it runs no task */
} callback_worker;

static inline bool is_worker_of(struct chime_pool *pool)
{
	return callback_worker.pool == pool;
}

/* The record under which this thread is running the pool's tasks just now, or NULL. */
static inline struct runner_record *callback_record(struct chime_pool *pool)
{
	struct callback *callback = callback_innermost;

	return callback && callback->pool == pool ? callback->record : NULL;
}

/* The name under which ThreadSanitizer hears of a task. It tells a slot's next tasks apart. */
static inline void *task_sync_key(struct slot *slot, chime_id id)
{
	return (char *)slot + ((uint64_t)id >> SLOT_NUMBER_BITS) % sizeof(*slot);
}

static inline void callback_push(struct callback *callback)
{
	cancellation_hold();
	if (callback->slot)
		sanitizer_acquire(task_sync_key(callback->slot, callback->id));
	if (!callback->record)
		callback->record = callback_record(callback->pool);
	callback->outer = callback_innermost;
	callback_innermost = callback;
}

static inline void callback_pop(struct callback *callback)
{
	callback_innermost = callback->outer;
	if (callback->slot)
		sanitizer_release(task_sync_key(callback->slot, callback->id));
	/* For those who wait for the whole pool. */
	sanitizer_release(callback->pool);
	cancellation_release();
}

/* For the hooks that are given only .context. @hook may be NULL. */
static inline void callback_call_hook(struct chime_pool *pool, void (*hook)(void *context))
{
	struct callback callback = { .pool = pool, .kind = IN_HOOK };

	if (!hook)
		return;
	callback_push(&callback);
	hook(pool->config.context);
	callback_pop(&callback);
}

/* ---- These return the innermost match, or NULL ---- */

static inline struct callback *callback_of_task(struct chime_pool *pool, chime_id id)
{
	struct callback *callback = callback_innermost;

	while (callback &&
	       (callback->pool != pool || callback->id != id || callback->kind == OWING_DONE))
		callback = callback->outer;
	return callback;
}

static inline struct callback *callback_of_pool(struct chime_pool *pool)
{
	struct callback *callback = callback_innermost;

	while (callback && callback->pool != pool)
		callback = callback->outer;
	return callback;
}

static inline struct callback *callback_of_run(void)
{
	struct callback *callback = callback_innermost;

	while (callback && callback->kind != IN_RUN)
		callback = callback->outer;
	return callback;
}

#pragma GCC visibility pop
