/* SPDX-License-Identifier: MIT */
/* chime_fd(): an event loop's stand-in for a sleeping worker. Any thread may call any of these. */
#ifndef CHIME_WORKERS_POLL_FD_H
#define CHIME_WORKERS_POLL_FD_H

#include "sys/alarm.h"

#pragma GCC visibility push(hidden)

struct poll_fd {
	_Atomic int64_t
		until;	    /* [any] when it turns readable; TIME_NONE if it has been signalled */
	struct alarm alarm; /* [fixed] */
	int fd;		    /* [fixed] */
};

int poll_fd_make(clockid_t clock, struct poll_fd **poll_fd);
void poll_fd_free(struct poll_fd *poll_fd);

/* Readable at once. */
void poll_fd_signal(struct poll_fd *poll_fd);

/* Readable at @deadline, unless it is set to be sooner. */
void poll_fd_set_by(struct poll_fd *poll_fd, int64_t deadline);

/*
 * Forgets both. The caller must then look at the work, and either signal it or finish with
 * poll_fd_reset(). Pairs with the producers: they see it cleared, or that look sees their work.
 */
void poll_fd_clear(struct poll_fd *poll_fd);
void poll_fd_reset(struct poll_fd *poll_fd, int64_t deadline);

#pragma GCC visibility pop

#endif /* CHIME_WORKERS_POLL_FD_H */
