/* SPDX-License-Identifier: MIT */
/* Which of our callbacks this thread is inside of. They nest, as each may call into any pool. */
#ifndef CHIME_CORE_CALLBACK_H
#define CHIME_CORE_CALLBACK_H

#include "store/task.h"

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
};

extern THREAD_LOCAL struct callback *callback_innermost;

static inline void callback_push(struct callback *callback)
{
	callback->outer = callback_innermost;
	callback_innermost = callback;
}

static inline void callback_pop(struct callback *callback)
{
	callback_innermost = callback->outer;
}

/* These return the innermost match, or NULL. */
struct callback *callback_of_task(struct chime_pool *pool, chime_id id);
struct callback *callback_of_pool(struct chime_pool *pool);
struct callback *callback_of_run(void);

bool callback_is_worker_of(struct chime_pool *pool);

/* Whether this thread is in the .decorate of a task that has a place in the queue. */
bool callback_holds_a_place(struct chime_pool *pool);

#pragma GCC visibility pop

#endif /* CHIME_CORE_CALLBACK_H */
