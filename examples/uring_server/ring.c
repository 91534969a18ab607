/* SPDX-License-Identifier: MIT */
/* A core's io_uring. */
#include <errno.h>

#include "../check.h"
#include "core.h"

/* Not a limit on connections: the kernel holds on to completions that do not fit. */
#define ENTRIES 512

/* These flags tie the ring to this thread, and have its I/O finished in batches, as it waits. */
void ring_open(struct core *core)
{
	unsigned int flags =
		IORING_SETUP_SINGLE_ISSUER | IORING_SETUP_DEFER_TASKRUN | IORING_SETUP_SUBMIT_ALL;

	check(io_uring_queue_init(ENTRIES, &core->ring, flags), "io_uring_queue_init");
}

/* The io_uring_prep_*() calls leave the tag as it is. */
struct io_uring_sqe *ring_sqe(struct core *core, void *tag)
{
	struct io_uring_sqe *sqe;

	while (!(sqe = io_uring_get_sqe(&core->ring)))
		check(io_uring_submit(&core->ring), "io_uring_submit");
	io_uring_sqe_set_data(sqe, tag);
	return sqe;
}

/* Entries are submitted in order, so this never hits a later operation with the same tag. */
void ring_cancel(struct core *core, void *tag)
{
	io_uring_prep_cancel(ring_sqe(core, NULL), tag, 0);
}

void ring_wait(struct core *core, int64_t timeout)
{
	struct __kernel_timespec time = { timeout / CHIME_SEC, timeout % CHIME_SEC };
	struct io_uring_cqe *cqe;
	int result = io_uring_submit_and_wait_timeout(
		&core->ring, &cqe, 1, timeout == CHIME_FOREVER ? NULL : &time, NULL);

	if (result != -ETIME && result != -EINTR)
		check(result, "io_uring_submit_and_wait_timeout");
}
