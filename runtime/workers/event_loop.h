/* SPDX-License-Identifier: MIT */
/*
 * How a pool with no workers wakes the program's event loop: through chime_fd(), which stands in
 * for a sleeping worker, or by calling .wake. Any thread may do either. It relies only on system
 * calls that have been made, so one that is stalled holds up no other. tests/model/descriptor.pml
 * and wake.pml are the models.
 */
#pragma once

#include "sys/parker.h"

struct poll_fd {
	/* [any] How many signals have been begun, written and read. */
	_Atomic uint64_t begun, written, read;

	_Atomic bool is_setting;     /* [any] a trylock on the timer */
	_Atomic int64_t fires_at;    /* [any] reads; [setter] writes. No later than this. */
	_Atomic bool may_have_fired; /* [any] reads; [setter] writes. It has yet to be set again. */
	_Atomic int64_t unstepped_at; /* likewise. .fires_at by the monotonic clock. */
	clockid_t clock;	      /* [fixed] */
	struct alarm alarm;	      /* [fixed] */
	int fd;			      /* [fixed] */
};

int poll_fd_make(clockid_t clock, struct poll_fd **poll_fd);
void poll_fd_free(struct poll_fd *poll_fd);

static inline bool poll_fd_fires_by(struct poll_fd *poll_fd, int64_t time)
{
	return atomic_load(&poll_fd->fires_at) <= time;
}

/*
 * The wall clock may have been stepped back since the timer fired. The lock is read first: its
 * holder may have set a timer that has fired before .fires_at says so, and no second edge comes.
 */
static inline bool poll_fd_has_fired(struct poll_fd *poll_fd, int64_t now)
{
	return atomic_load(&poll_fd->is_setting) || poll_fd_fires_by(poll_fd, now) ||
	       atomic_load(&poll_fd->may_have_fired) ||
	       (unlikely(poll_fd->clock == CLOCK_REALTIME) &&
		until_passed(atomic_load(&poll_fd->unstepped_at)));
}

/* Whether it was not readable at @now, so that there is nothing to clear. */
static inline bool poll_fd_is_silent(struct poll_fd *poll_fd, int64_t now)
{
	return atomic_load(&poll_fd->begun) == atomic_load(&poll_fd->read) &&
	       !poll_fd_has_fired(poll_fd, now);
}

/* The loop's part of wake_for_work(). */
void event_loop_wake(struct chime_pool *pool, bool queued, int64_t deadline);
void event_loop_wake_for_termination(struct chime_pool *pool);

/* Has chime_fd() say anew whether there is work. A timer that is due by @due_by gets no slack. */
void event_loop_refresh_fd(struct chime_pool *pool, int64_t due_by);
