/* SPDX-License-Identifier: MIT */
#include "workers/event_loop.h"

#include <errno.h>
#include <stdlib.h>

#include "workers/wake.h"

/* ---- The descriptor ---- */

int poll_fd_make(clockid_t clock, struct poll_fd **poll_fd)
{
	struct poll_fd *made = malloc(sizeof(*made));
	int err;

	if (!made)
		return -ENOMEM;
	*made = (struct poll_fd){ .fires_at = CHIME_FOREVER,
				  .unstepped_at = CHIME_FOREVER,
				  .clock = clock };
	err = alarm_open(&made->alarm, clock);
	if (err)
		goto undo_malloc;
	made->fd = err = alarm_join(&made->alarm);
	if (err < 0)
		goto undo_alarm;
	*poll_fd = made;
	return 0;
undo_alarm:
	alarm_close(&made->alarm);
undo_malloc:
	free(made);
	return err;
}

void poll_fd_free(struct poll_fd *poll_fd)
{
	alarm_close_descriptor(poll_fd->fd);
	alarm_close(&poll_fd->alarm);
	free(poll_fd);
}

/* Whether it is readable, or poll_fd_clear() is under way and a look at the work will follow. */
static bool poll_fd_is_signalled(struct poll_fd *poll_fd)
{
	uint64_t written = atomic_load(&poll_fd->written);

	return written > atomic_load(&poll_fd->read);
}

static void poll_fd_signal(struct poll_fd *poll_fd)
{
	atomic_fetch_add(&poll_fd->begun, 1);
	racy_point();
	alarm_signal(&poll_fd->alarm);
	racy_point();
	atomic_fetch_add(&poll_fd->written, 1);
}

/* Whoever cannot have the timer signals instead, and so has the loop see to it. */
static bool lock_or_signal(struct poll_fd *poll_fd)
{
	if (!atomic_exchange(&poll_fd->is_setting, true))
		return true;
	poll_fd_signal(poll_fd);
	return false;
}

static void unlock(struct poll_fd *poll_fd)
{
	racy_point();
	atomic_store(&poll_fd->is_setting, false);
}

static void set_timer(struct poll_fd *poll_fd, int64_t time)
{
	racy_point();
	alarm_set(&poll_fd->alarm, time);
	racy_point();
	atomic_store(&poll_fd->unstepped_at, time_convert(time, poll_fd->clock, CLOCK_MONOTONIC));
	atomic_store(&poll_fd->fires_at, time);
	atomic_store(&poll_fd->may_have_fired, false);
}

/* Makes it readable at @time, unless it is set to be sooner. */
static void poll_fd_set_by(struct poll_fd *poll_fd, int64_t time)
{
	if (poll_fd_fires_by(poll_fd, time) || !lock_or_signal(poll_fd))
		return;
	if (!poll_fd_fires_by(poll_fd, time))
		set_timer(poll_fd, time);
	unlock(poll_fd);
}

/*
 * Forgets the signals, and the timer if it has fired. The caller must then look at the work. Pairs
 * with the producers: they see it cleared, or that look sees their work. If it returns true,
 * poll_fd_silence_timer() must come last.
 */
static bool poll_fd_clear(struct poll_fd *poll_fd, int64_t now)
{
	if (atomic_load(&poll_fd->begun) != atomic_load(&poll_fd->read)) {
		uint64_t signals = alarm_clear(&poll_fd->alarm);

		racy_point();
		atomic_fetch_add(&poll_fd->read, signals);
	}
	if (!poll_fd_has_fired(poll_fd, now) || !lock_or_signal(poll_fd))
		return false;
	atomic_store(&poll_fd->may_have_fired, true);
	atomic_store(&poll_fd->fires_at, CHIME_FOREVER);
	unlock(poll_fd);
	return true;
}

/* Stops a timer that has fired from polling readable, unless it has been set again since. */
static void poll_fd_silence_timer(struct poll_fd *poll_fd)
{
	if (!atomic_load(&poll_fd->may_have_fired) || !lock_or_signal(poll_fd))
		return;
	if (atomic_load(&poll_fd->may_have_fired))
		set_timer(poll_fd, CHIME_FOREVER);
	unlock(poll_fd);
}

/* ---- Waking the loop ---- */

static void signal_poll_fd(struct chime_pool *pool, struct poll_fd *poll_fd, bool queued,
			   int64_t deadline)
{
	int64_t time = pool_wake_time(pool, deadline);

	if (poll_fd_is_signalled(poll_fd) || (!queued && poll_fd_fires_by(poll_fd, time)))
		return;
	if (wake_is_due(pool, queued, deadline))
		poll_fd_signal(poll_fd);
	else if (!pool->is_manual)
		poll_fd_set_by(poll_fd, time);
}

static bool loop_needs_waking(struct chime_pool *pool, int64_t until, bool queued, int64_t deadline)
{
	if (until == TIME_NONE || queued)
		return until != TIME_NONE;
	return pool->is_manual ? time_has_come(deadline, pool_now(pool))
			       : pool_wake_time(pool, deadline) < until;
}

/* Pairs with chime_before_wait(): we see that the loop sleeps, or it sees the work. */
static void call_wake(struct chime_pool *pool, bool queued, int64_t deadline)
{
	int64_t until = atomic_load(&pool->loop.sleeps_until);

	do {
		if (!loop_needs_waking(pool, until, queued, deadline))
			return;
		racy_point();
	} while (!atomic_compare_exchange_weak(&pool->loop.sleeps_until, &until, TIME_NONE));
	in_flight_enter(&pool->in_flight);
	callback_call_hook(pool, pool->config.wake);
	in_flight_leave(&pool->in_flight);
}

void event_loop_wake(struct chime_pool *pool, bool queued, int64_t deadline)
{
	struct poll_fd *poll_fd = atomic_load(&pool->poll_fd);

	if (poll_fd)
		signal_poll_fd(pool, poll_fd, queued, deadline);
	if (pool->config.wake)
		call_wake(pool, queued, deadline);
}

void event_loop_wake_for_termination(struct chime_pool *pool)
{
	struct poll_fd *poll_fd = atomic_load(&pool->poll_fd);

	/* Even if it is readable already: an edge-triggered loop may have spent that edge. */
	if (poll_fd)
		poll_fd_signal(poll_fd);
	if (pool->config.wake)
		call_wake(pool, true, CHIME_FOREVER);
}

void event_loop_refresh_fd(struct chime_pool *pool, int64_t due_by)
{
	struct poll_fd *poll_fd = atomic_load(&pool->poll_fd);
	struct next_event next;
	bool has_fired;
	uint32_t mode;

	if (!poll_fd)
		return;
	has_fired = poll_fd_clear(poll_fd, pool->is_manual ? 0 : pool_now(pool));
	next = scan_next_event(&pool->store, SCAN_UNMISSED);
	mode = pool_mode(pool);
	if (mode & MODE_HALTED)
		next = NO_NEXT_EVENT;
	if (mode & MODE_TERMINATED || time_has_come(next.first, due_by) ||
	    wake_is_due(pool, next.queued, next.wake_at))
		poll_fd_signal(poll_fd);
	else if (!pool->is_manual)
		poll_fd_set_by(poll_fd, pool_wake_time(pool, next.wake_at));
	if (has_fired)
		poll_fd_silence_timer(poll_fd);
}
