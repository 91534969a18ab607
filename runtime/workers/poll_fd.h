/* SPDX-License-Identifier: MIT */
/*
 * chime_fd(): an event loop's stand-in for a sleeping worker. Any thread may call any of these. A
 * thread relies only on system calls that have been made, so one that is stalled holds up no other.
 */
#pragma once

#include "sys/parker.h"

#pragma GCC visibility push(hidden)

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

/* Whether it is readable, or poll_fd_clear() is under way and a look at the work will follow. */
static inline bool poll_fd_is_signalled(struct poll_fd *poll_fd)
{
	uint64_t written = atomic_load(&poll_fd->written);

	return written > atomic_load(&poll_fd->read);
}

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

/* Readable at once. */
void poll_fd_signal(struct poll_fd *poll_fd);

/* Readable at @time, unless it is set to be sooner. */
void poll_fd_set_by(struct poll_fd *poll_fd, int64_t time);

/*
 * Forgets the signals, and the timer if it has fired. The caller must then look at the work. Pairs
 * with the producers: they see it cleared, or that look sees their work. If it returns true,
 * poll_fd_silence_timer() must come last.
 */
bool poll_fd_clear(struct poll_fd *poll_fd, int64_t now);

/* Stops a timer that has fired from polling readable, unless it has been set again since. */
void poll_fd_silence_timer(struct poll_fd *poll_fd);

#pragma GCC visibility pop
