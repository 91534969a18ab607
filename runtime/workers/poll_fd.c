/* SPDX-License-Identifier: MIT */
#include "workers/poll_fd.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

int poll_fd_make(clockid_t clock, struct poll_fd **poll_fd)
{
	struct poll_fd *made = malloc(sizeof(*made));
	int err;

	if (!made)
		return -ENOMEM;
	atomic_init(&made->until, CHIME_FOREVER);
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
	close(poll_fd->fd);
	alarm_close(&poll_fd->alarm);
	free(poll_fd);
}

void poll_fd_signal(struct poll_fd *poll_fd)
{
	if (lower_to(&poll_fd->until, TIME_NONE)) {
		racy_point();
		alarm_signal(&poll_fd->alarm);
	}
}

/* Threads may reach the kernel in any order, so each checks afterwards that its time holds. */
static void set_timer(struct poll_fd *poll_fd)
{
	int64_t set, until = atomic_load(&poll_fd->until);

	do {
		set = until;
		racy_point();
		alarm_set(&poll_fd->alarm, set == TIME_NONE ? CHIME_FOREVER : set);
		until = atomic_load(&poll_fd->until);
	} while (until != set);
}

void poll_fd_set_by(struct poll_fd *poll_fd, int64_t deadline)
{
	if (lower_to(&poll_fd->until, deadline))
		set_timer(poll_fd);
}

/* In this order, a signal can be left over but never lost. */
void poll_fd_clear(struct poll_fd *poll_fd)
{
	alarm_clear(&poll_fd->alarm);
	racy_point();
	atomic_store(&poll_fd->until, CHIME_FOREVER);
}

void poll_fd_reset(struct poll_fd *poll_fd, int64_t deadline)
{
	lower_to(&poll_fd->until, deadline);
	set_timer(poll_fd);
}
