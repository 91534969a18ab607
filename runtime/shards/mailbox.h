/* SPDX-License-Identifier: MIT */
/*
 * Where other pools hand a pool the .done calls of their tasks with .done_on. Each such task has a
 * completion from when it is accepted, which holds a reference. So the mailbox outlives its pool,
 * and a task that ends later finds it closed. Such late calls are made by one thread at a time, the
 * caller, which is whoever closed the mailbox or brought a call when there was no caller.
 * tasks/done_on.c makes the calls.
 */
#pragma once

#include <pthread.h>

#include "slots/transitions.h"
#include "sys/futex.h"

/* It belongs to its task until it is pushed, and then to whoever takes it. */
struct completion {
	struct completion *next;
	struct mailbox *mailbox;
	struct chime_pool *source; /* its task's pool; set only for a late call */
	chime_done_fn done;	   /* may be NULL */
	void *arg;
	chime_id id;
	struct outcome outcome;

	/* A group's call waits for its members', whichever threads make them. */
	struct completion *group;
	_Atomic uint32_t holds; /* [any] its own, and one for each of those */
};

/* [lock]: under .lock, which is never held across a callback. */
struct mailbox {
	/* [any] pushes; [lock] takes all. Newest first. Points to the mailbox once it is closed. */
	alignas(CACHE_LINE) _Atomic(void *) stack;
	struct in_flight in_flight; /* [any] the threads that found it open, and may be in .pool */
	struct chime_pool *pool;    /* [fixed] */

	alignas(CACHE_LINE) _Atomic uint64_t references; /* [any] the pool's and completions' */
	_Atomic uint64_t collected;			 /* [any] off the stack, and not yet done */
	_Atomic(struct completion *) first;  /* [any] reads; [lock] writes. Oldest first. */
	struct completion *last;	     /* [lock] */
	struct completion *late, *last_late; /* [lock] oldest first */
	bool has_caller;		     /* [lock] */
	pthread_mutex_t lock;
};

static inline bool mailbox_is_closed(struct mailbox *mailbox)
{
	return atomic_load(&mailbox->stack) == mailbox;
}

/* May miss those that mailbox_collect() is moving, whose caller goes on to take them. */
static inline bool mailbox_has_work(struct mailbox *mailbox)
{
	void *newest = atomic_load(&mailbox->stack);

	return (newest && newest != mailbox) || atomic_load(&mailbox->first);
}

/* Whether its pool has no call left to make or to wait for. */
static inline bool mailbox_is_empty(struct mailbox *mailbox)
{
	if (mailbox_is_closed(mailbox))
		return !atomic_load(&mailbox->collected);
	return atomic_load(&mailbox->references) == 1;
}

/* With the pool's reference. NULL if there is no memory. */
struct mailbox *mailbox_make(struct chime_pool *pool);
void mailbox_put(struct mailbox *mailbox);

/* A completion, with its reference; or NULL. */
struct completion *mailbox_reserve(struct mailbox *mailbox);
void mailbox_discard(struct completion *completion);

/* Fails if it is closed. The reference may go at once, so the caller first enters .in_flight. */
bool mailbox_push(struct completion *completion);

/* Makes the calls that have been pushed ready to be taken. */
void mailbox_collect(struct mailbox *mailbox);

/* The oldest that is ready, or NULL. */
struct completion *mailbox_take(struct mailbox *mailbox, bool may_collect);

/* No more can be pushed. If it was open, returns true: this thread is the caller. */
bool mailbox_close(struct mailbox *mailbox);

/* For a completion that could not be pushed. Returns whether this thread has become the caller. */
bool mailbox_add_late(struct completion *completion);

/* For the caller: the oldest late call; or NULL, and then if it @ends it is no longer caller. */
struct completion *mailbox_take_late(struct mailbox *mailbox, bool ends);
