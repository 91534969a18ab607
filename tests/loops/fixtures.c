/* SPDX-License-Identifier: MIT */
#include "loops.h"

#include <poll.h>

static void ring(void *context)
{
	struct bell_loop *loop = context;

	loop->wakes++;
	if (loop->wake_gate)
		gate_pass(loop->wake_gate);
	sem_post(&loop->bell);
}

void open_loop(struct bell_loop *loop, struct chime_config config)
{
	*loop = (struct bell_loop){ 0 };
	ASSERT_EQ(sem_init(&loop->bell, 0, 0), 0);
	config.max_workers = CHIME_ZERO;
	config.context = loop;
	config.wake = ring;
	loop->pool = make_pool(&config);
}

void sleep_in_loop(struct bell_loop *loop)
{
	const int64_t wait = chime_before_wait(loop->pool);
	const int64_t limit = real_now() + (wait < PATIENCE ? wait : PATIENCE);
	const struct timespec until = { limit / CHIME_SEC, limit % CHIME_SEC };

	ASSERT_THAT(wait, >=, 0);
	if (wait && sem_clockwait(&loop->bell, CLOCK_MONOTONIC, &until))
		ASSERT_THAT(wait, <, PATIENCE);
}

int drain_loop(struct bell_loop *loop)
{
	int total = 0, count;

	while ((count = chime_run(loop->pool, 0, 64)) >= 0) {
		total += count;
		sleep_in_loop(loop);
	}
	ASSERT_EQ(count, -ESHUTDOWN);
	return total;
}

bool is_readable(struct chime_pool *pool)
{
	struct pollfd watch = { .fd = chime_fd(pool), .events = POLLIN };

	ASSERT_THAT(watch.fd, >=, 0);
	return poll(&watch, 1, 0) == 1;
}

void count_done(void *arg, chime_id id, enum chime_state end, int result)
{
	(void)id, (void)end, (void)result;
	atomic_fetch_add((atomic_int *)arg, 1);
}
