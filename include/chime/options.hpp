/* SPDX-License-Identifier: MIT */
/* The settings of a pool, a task and a group. */
#ifndef CHIME_OPTIONS_HPP
#define CHIME_OPTIONS_HPP

#include "time.hpp"

#include <optional>

namespace chime
{

/*
 * These have the fields of chime.h's structs, with std::chrono for times. Each field has an
 * initializer, so that -Wextra lets a designated initializer skip it. The C structs cannot have
 * those: they would stop being trivial, and a memset() of one would warn under -Wall.
 */
struct config {
	const char *name = nullptr;
	int32_t core_workers = 0; /* as in C, a count of zero is the default: see CHIME_ZERO */
	int32_t max_workers = 0;
	std::optional<duration> keep_alive{};
	int64_t queue_capacity = 0;
	int64_t max_tasks = 0;
	std::optional<duration> block_timeout{};
	duration spin{};
	uint64_t stack_size = 0;
	uint32_t shards = 0;
	uint32_t flags = 0;
	chime_on_full on_full = CHIME_FULL_REJECT;
	chime_clock clock = CHIME_CLOCK_MONOTONIC;
	chime_backend backend = CHIME_BACKEND_AUTO;

	/* The library calls the hooks itself, so their types do not let them throw. */
	void *context = nullptr;
	void (*decorate)(void *context, chime_id id, chime_task *task) noexcept = nullptr;
	void (*before_run)(void *context, chime_id id, void *arg) noexcept = nullptr;
	void (*after_run)(void *context, chime_id id, void *arg, int result) noexcept = nullptr;
	void (*worker_start)(void *context) noexcept = nullptr;
	void (*worker_stop)(void *context) noexcept = nullptr;
	void (*terminated)(void *context) noexcept = nullptr;
	duration slack{};
	void (*wake)(void *context) noexcept = nullptr;
	void (*on_stall)(void *context, chime_id id) noexcept = nullptr;
	duration stall_after{};

	chime_config native() const noexcept
	{
		const auto time = [](const std::optional<duration> &given) -> int64_t {
			return !given ? 0 : given->count() > 0 ? given->count() : CHIME_ZERO;
		};
		chime_config c{};

		c.name = name;
		c.core_workers = core_workers;
		c.max_workers = max_workers;
		c.keep_alive = time(keep_alive);
		c.queue_capacity = queue_capacity;
		c.max_tasks = max_tasks;
		c.block_timeout = time(block_timeout);
		c.spin = spin.count();
		c.stack_size = stack_size;
		c.shards = shards;
		c.flags = flags;
		c.on_full = on_full;
		c.clock = clock;
		c.backend = backend;
		c.context = context;
		c.decorate = decorate;
		c.before_run = before_run;
		c.after_run = after_run;
		c.worker_start = worker_start;
		c.worker_stop = worker_stop;
		c.terminated = terminated;
		c.slack = slack.count();
		c.wake = wake;
		c.on_stall = on_stall;
		c.stall_after = stall_after.count();
		return c;
	}
};

struct task_options {
	duration delay{};
	duration period{};
	duration slack{};
	duration jitter{};
	int32_t priority = 0;
	uint32_t flags = 0;
	int64_t rank = 0;
	chime_pool *done_on = nullptr; /* where the callable is destroyed and a future gets ready */
	const char *name = nullptr;    /* not copied, and must outlive the pool */

	chime_task native(chime_fn run, void *arg, chime_done_fn done = nullptr) const noexcept
	{
		chime_task task{};

		task.run = run;
		task.arg = arg;
		task.done = done;
		task.delay = delay.count();
		task.period = period.count();
		task.slack = slack.count();
		task.jitter = jitter.count();
		task.priority = priority;
		task.flags = flags;
		task.rank = rank;
		task.done_on = done_on;
		task.name = name;
		return task;
	}
};

struct group_options {
	chime_pool *done_on = nullptr;
	duration timeout = forever; /* zero or less runs out at once */
	int32_t max_running = 0;
	uint32_t flags = 0;
	const char *name = nullptr;
	int32_t max_active = 0;
	int32_t max_waiting = 0;
	duration interval{};
	int32_t burst = 0;

	chime_group native(void *arg = nullptr, chime_done_fn done = nullptr) const noexcept
	{
		chime_group group{};

		group.done = done;
		group.arg = arg;
		group.done_on = done_on;
		if (timeout.count() != CHIME_FOREVER)
			group.timeout = timeout.count() > 0 ? timeout.count() : 1;
		group.max_running = max_running;
		group.flags = flags;
		group.name = name;
		group.max_active = max_active;
		group.max_waiting = max_waiting;
		group.interval = interval.count();
		group.burst = burst;
		return group;
	}
};

namespace detail
{

inline task_options timed(duration delay, uint32_t flags) noexcept
{
	task_options options;

	options.delay = delay;
	options.flags = flags;
	return options;
}

} // namespace detail

} // namespace chime

#endif
