/* SPDX-License-Identifier: MIT */
/* Which of our callbacks this thread is inside of. They nest, as each may call into any pool. */
#ifndef CHIME_CORE_FRAME_H
#define CHIME_CORE_FRAME_H

#include "store/slot.h"

#pragma GCC visibility push(hidden)

struct frame {
	struct frame *outer;
	struct chime_pool *pool;
	struct slot *slot;
	chime_id id;	/* zero in the hooks that belong to no task */
	bool in_run;	/* in .run itself */
	bool is_worker; /* the outermost frame of a worker */
	bool retries;	/* the task has reset itself */
};

extern THREAD_LOCAL struct frame *frame_innermost;

static inline void frame_push(struct frame *frame)
{
	frame->outer = frame_innermost;
	frame_innermost = frame;
}

static inline void frame_pop(struct frame *frame)
{
	frame_innermost = frame->outer;
}

/* These return the innermost match, or NULL. */
struct frame *frame_of_task(struct chime_pool *pool, chime_id id);
struct frame *frame_of_pool(struct chime_pool *pool);
struct frame *frame_of_run(void);

bool frame_is_worker_of(struct chime_pool *pool);

/* Whether this thread is in the .decorate of a task that has a place in the queue. */
bool frame_holds_a_place(struct chime_pool *pool);

#pragma GCC visibility pop

#endif /* CHIME_CORE_FRAME_H */
