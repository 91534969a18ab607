/* SPDX-License-Identifier: MIT */
/* Which of our callbacks this thread is inside of. They nest, as each may call into any pool. */
#ifndef CHIME_WORKERS_CALLBACK_H
#define CHIME_WORKERS_CALLBACK_H

#include "slots/state.h"
#include "sys/sanitizer.h"
#include "sys/thread.h"

#pragma GCC visibility push(hidden)

/* The context of one callback, on its thread's stack. */
struct callback {
	struct callback *outer;
	struct chime_pool *pool;
	struct slot *slot;
	chime_id id;	/* zero in the hooks that belong to no task */
	bool in_run;	/* in .run itself */
	bool is_worker; /* the outermost context of a worker */
	bool retries;	/* the task has reset itself */
	bool is_hooked; /* the run has called chime_on_stop() */
};

/* A task for a callback, with zeros where a program built with a later header has more fields. */
struct padded_task {
	struct chime_task task;
	uint64_t room[32];
};

extern THREAD_LOCAL struct callback *callback_innermost;

/* The pool whose worker this thread is, or NULL. */
extern THREAD_LOCAL struct chime_pool *callback_worker_pool;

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

/* These return the innermost match, or NULL. */
struct callback *callback_of_task(struct chime_pool *pool, chime_id id);
struct callback *callback_of_pool(struct chime_pool *pool);
struct callback *callback_of_run(void);

/*
 * Whether this thread is in the .decorate of a task that has a place in the queue, or may have a
 * group's turn, for which the members in those places wait.
 */
bool callback_holds_a_place(struct chime_pool *pool);

#pragma GCC visibility pop

#endif /* CHIME_WORKERS_CALLBACK_H */
