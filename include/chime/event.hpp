/* SPDX-License-Identifier: MIT */
/* The way from a callback to a coroutine. */
#ifndef CHIME_EVENT_HPP
#define CHIME_EVENT_HPP

#include "latch.hpp"

#include <memory>

namespace chime
{

namespace detail
{
class event_wait;
}

/*
 * A flag that any thread can set, and any number of chime::tasks can co_await. That gives no error
 * once it is set, or else the reason why the coroutine was asked to stop.
 *
 * Copies share the flag. So a callback that has a copy may come after the coroutine has given up.
 */
class event
{
public:
	event() = default;
	event(const event &) noexcept = default;
	event &operator=(const event &) noexcept = default;

	/* Runs no coroutine itself. The waiters see all that this thread wrote. */
	void set() const noexcept
	{
		/* A waiter may destroy this object meanwhile. */
		const std::shared_ptr<detail::latch> flag = flag_;

		flag->set();
	}

	void reset() const noexcept { flag_->reset(); }
	bool is_set() const noexcept { return flag_->is_set(); }

private:
	friend class detail::event_wait;

	std::shared_ptr<detail::latch> flag_ = std::make_shared<detail::latch>();
};

} // namespace chime

#endif
