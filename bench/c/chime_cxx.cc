// SPDX-License-Identifier: MIT
// chime through its C++ header: each timer is a lambda that captures a pointer.
#include <chime.hpp>

#include "peer.h"

static std::optional<chime::pool> pool;

static void start(int workers)
{
	chime::config config;

	config.core_workers = workers;
	config.flags = CHIME_PRESTART;
	pool.emplace(config);
}

static void arm(void *timer, int64_t delay)
{
	*static_cast<chime::task_id *>(timer) =
		pool->after(std::chrono::nanoseconds(delay), [timer] { fired(timer); });
}

static void cancel(void *timer)
{
	require(!pool->cancel(*static_cast<chime::task_id *>(timer)), "cancel() failed");
}

static void stop()
{
	pool.reset();
}

const struct peer peer = {
	.start = start,
	.stop = stop,
	.timer_size = sizeof(chime::task_id),
	.arm = arm,
	.cancel = cancel,
};
