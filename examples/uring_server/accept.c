/* SPDX-License-Identifier: MIT */
/* One multishot accept on the core's own listener. The kernel shares clients out among those. */
#include "core.h"

int accept_start(void *arg)
{
	struct core *core = arg;

	io_uring_prep_multishot_accept(ring_sqe(core, &core->loop.listener), core->loop.listener,
				       NULL, NULL, SOCK_CLOEXEC);
	core->accepting = true;
	return 0;
}

void accept_on_completion(struct core *core, const struct io_uring_cqe *cqe)
{
	struct loop *loop = &core->loop;

	if (cqe->res >= 0)
		connection_open(loop, cqe->res);
	if (cqe->flags & IORING_CQE_F_MORE)
		return;
	core->accepting = false;
	if (loop->stopping)
		listener_close(loop);
	else if (!listener_pause(loop, -cqe->res))
		accept_start(core);
}

/* An accept in the ring would keep the socket open, so that has to end first. */
void accept_stop(struct core *core)
{
	if (core->accepting)
		ring_cancel(core, &core->loop.listener);
	else
		listener_close(&core->loop);
}
