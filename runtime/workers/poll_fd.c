/* SPDX-License-Identifier: MIT */
#include "workers/poll_fd.h"

#include <errno.h>
#include <stdlib.h>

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

void poll_fd_signal(struct poll_fd *poll_fd)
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

void poll_fd_set_by(struct poll_fd *poll_fd, int64_t time)
{
	if (poll_fd_fires_by(poll_fd, time) || !lock_or_signal(poll_fd))
		return;
	if (!poll_fd_fires_by(poll_fd, time))
		set_timer(poll_fd, time);
	unlock(poll_fd);
}

bool poll_fd_clear(struct poll_fd *poll_fd, int64_t now)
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

void poll_fd_silence_timer(struct poll_fd *poll_fd)
{
	if (!atomic_load(&poll_fd->may_have_fired) || !lock_or_signal(poll_fd))
		return;
	if (atomic_load(&poll_fd->may_have_fired))
		set_timer(poll_fd, CHIME_FOREVER);
	unlock(poll_fd);
}
