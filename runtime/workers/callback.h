/* SPDX-License-Identifier: MIT */
/*
 * What this thread is in the middle of. Callbacks nest, as each may call into any pool, so each has
 * a frame on the stack, in one chain. Nothing in the chain can end before the frames inside it,
 * which is how a wait finds that it would deadlock. No lock is held in a callback.
 */
#pragma once

#include "workers/pool.h"

enum callback_kind {
	IN_RUN = 1, /* .run */
	IN_DONE,    /* .done */
	IN_HOOK,    /* any other function of the program's */
	IN_PIECE,   /* those of chime_fork_join() and chime_parallel_for() */

	/* These frames are the library's own. */
	IN_RUNNER, /* from which a runner claims its tasks */
	IN_WAIT,   /* from which a waiter runs the awaited work */
	IN_MONITOR,
	IN_PURGE,   /* from which a shutdown drops the pending tasks */
	OWING_DONE, /* for a member whose .done this thread has yet to call */
};

struct callback {
	struct callback *outer;
	struct chime_pool *pool;
	struct runner_record *record; /* of the runner that it is called by, or NULL */
	struct slot *slot;	      /* with .id, its task; both are zero if it has none */
	chime_id id;
	/* For a stop hook or a stolen piece: another thread's callback, which waits for it. */
	const struct callback *holds_up;
	uint8_t kind;	/* enum callback_kind */
	bool retries;	/* the task has reset itself */
	bool is_hooked; /* the run has called chime_on_stop() */
	bool suspends;	/* it has called chime_suspend() */
	bool borrows_record;
	_Atomic int16_t stop_reason; /* [its pieces] once the run has been told of one */
};

/* What a frame of IN_PIECE is part of. */
struct piece_context {
	struct callback callback;
	struct callback *run; /* perhaps on another thread; or NULL */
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
	struct runner_record *record; /* NULL in .worker_start and .worker_stop */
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
	struct callback *outer = callback->outer = callback_innermost;

	if (!callback->record)
		callback->record = callback_record(callback->pool);
	callback_innermost = callback;
	if (sanitizer_finds_races() && callback->slot)
		sanitizer_acquire(task_sync_key(callback->slot, callback->id));
	if (!outer)
		cancellation_hold();
}

static inline void callback_pop(struct callback *callback)
{
	struct callback *outer = callback_innermost = callback->outer;

	if (sanitizer_finds_races() && callback->slot)
		sanitizer_release(task_sync_key(callback->slot, callback->id));
	/* For those who wait for the whole pool. */
	sanitizer_release(callback->pool);
	if (!outer)
		cancellation_release();
}

/* ---- For the program's functions, which are also shown in the record ---- */

#define frame_set(frame, field, value)                                                             \
	atomic_store_explicit(&(frame)->field, value, memory_order_release)

ALWAYS_INLINE void callback_show(struct callback *callback, uintptr_t function, int64_t started)
{
	struct runner_record *record = callback->record;
	uint32_t depth = atomic_load_explicit(&record->depth, memory_order_relaxed);

	frame_set(record, depth, depth + 1);
	if (unlikely(depth >= RECORD_FRAMES))
		return;
	frame_set(&record->frames[depth], id, callback->id);
	frame_set(&record->frames[depth], function, function);
	frame_set(&record->frames[depth], started, started);
	frame_set(&record->frames[depth], serial,
		  (record->serials += FRAME_KINDS) + callback->kind);
}

void callback_show_watched(struct callback *callback, uintptr_t function);

/* @started is a fresh reading of the coarse clock, or zero. */
ALWAYS_INLINE void callback_begin_at(struct callback *callback, uintptr_t function, int64_t started)
{
	callback_push(callback);
	if (unlikely(callback->pool->config.on_stall))
		callback_show_watched(callback, function);
	else if (callback->record)
		callback_show(callback, function,
			      started ? started : clock_read(CLOCK_MONOTONIC_COARSE));
}

ALWAYS_INLINE void callback_begin(struct callback *callback, uintptr_t function)
{
	callback_begin_at(callback, function, 0);
}

ALWAYS_INLINE void callback_end(struct callback *callback)
{
	struct runner_record *record = callback->record;

	if (record) {
		uint32_t depth = atomic_load_explicit(&record->depth, memory_order_relaxed) - 1;

		frame_set(record, depth, depth);
		if (likely(depth < RECORD_FRAMES))
			frame_set(&record->frames[depth], serial, 0);
		if (unlikely(callback->borrows_record))
			records_vacate(record);
	}
	callback_pop(callback);
}

/* For the hooks that are given only .context. @hook may be NULL. */
static inline void callback_call_hook(struct chime_pool *pool, void (*hook)(void *context))
{
	struct callback callback = { .pool = pool, .kind = IN_HOOK };

	if (!hook)
		return;
	callback_begin(&callback, (uintptr_t)hook);
	hook(pool->config.context);
	callback_end(&callback);
}

/*
 * The next callback outward that waits for this one. A thief has nothing else in progress, or only
 * what its forker is a part of, so a stolen piece leads to its forker's thread.
 */
static inline const struct callback *callback_waiting_for(const struct callback *callback)
{
	return callback->kind == IN_PIECE && callback->holds_up ? callback->holds_up
								: callback->outer;
}

/* Whether this thread would wait for itself, if it waited for the whole pool. */
static inline bool callback_holds_up_pool(struct chime_pool *pool)
{
	const struct callback *callback = callback_innermost;

	while (callback && callback->pool != pool)
		callback = callback_waiting_for(callback);
	return callback;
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

static inline struct callback *callback_of_run_or_piece(void)
{
	struct callback *callback = callback_innermost;

	while (callback && callback->kind != IN_RUN && callback->kind != IN_PIECE)
		callback = callback->outer;
	return callback;
}

/* The run that this thread is in, or that the piece which it is in is a part of. */
static inline struct callback *callback_of_asker(void)
{
	struct callback *callback = callback_of_run_or_piece();

	return callback && callback->kind == IN_PIECE ? ((struct piece_context *)callback)->run
						      : callback;
}

/* NULL in a piece. */
static inline struct callback *callback_of_run(void)
{
	struct callback *callback = callback_of_run_or_piece();

	return callback && callback->kind == IN_RUN ? callback : NULL;
}
