/* SPDX-License-Identifier: MIT */
/* What a run can ask about itself. */
#ifndef CHIME_THIS_TASK_HPP
#define CHIME_THIS_TASK_HPP

#include "executor.hpp"

namespace chime
{

namespace detail
{

/* A branch of a coroutine can be asked to stop while the rest of its task goes on. */
struct stoppable {
	chime_id task = 0;
	int stop = 0;		 /* the reason, once it has been asked */
	int shields = 0;	 /* the calls of uninterrupted() that it is in */
	bool is_covered = false; /* by a shield of a branch that waits for it */

	int stop_reason() const noexcept { return shields ? 0 : stop; }
	bool hears_task() const noexcept { return !shields && !is_covered; }

	/* Not inlined, as a compiler may keep a thread-local's address across a co_await. */
	[[gnu::noinline]] CHIME_SHARED static const stoppable *&innermost() noexcept
	{
		static thread_local const stoppable *branch;

		return branch;
	}
};

/* A branch that waits may be running another task meanwhile, so the ids must match. */
inline int stop_reason() noexcept
{
	const stoppable *const branch = stoppable::innermost();

	if (branch && (branch->stop || !branch->hears_task()) && branch->task == chime_self())
		return branch->stop_reason();
	return chime_stop_reason();
}

} // namespace detail

namespace this_task
{

inline task_id id() noexcept
{
	return task_id(chime_self());
}

inline bool stop_requested() noexcept
{
	return detail::stop_reason() != 0;
}

/* No error until stop_requested(); then ECANCELED, ETIMEDOUT or ESHUTDOWN. */
inline std::error_code stop_reason() noexcept
{
	return detail::error_of(detail::stop_reason());
}

/* Until the first timeout of the task's groups, or chime::forever. It suits a group's .timeout. */
inline std::chrono::nanoseconds time_left() noexcept
{
	return std::chrono::nanoseconds(chime_time_left());
}

/* The task's group, or its pool if it has none. @pool is that pool, or any group of it. */
inline executor group(const executor &pool) noexcept
{
	executor own = pool;

	own.group_ = chime_self_group();
	own.may_be_serial_ = own.group_ != 0;
	return own;
}

/* Blocks the thread, as chime_sleep() does. */
inline std::error_code sleep_for(duration length) noexcept
{
	return detail::error_of(chime_sleep(length.count()));
}

/* As chime_suspend(): the callable is called again after executor::resume(), @timeout or a stop. */
inline std::error_code suspend(duration timeout = forever) noexcept
{
	return detail::error_of(chime_suspend(timeout.count()));
}

} // namespace this_task

} // namespace chime

#endif
