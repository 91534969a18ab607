/* SPDX-License-Identifier: MIT */
/*
 * A flag that threads and coroutines wait for: the core of a future, and of an event.
 *
 * Waiters are woken under the lock, and each takes the lock in remove() before it goes on. So a
 * waiter, its task and its pool are all alive for as long as set() may touch them.
 */
#ifndef CHIME_LATCH_HPP
#define CHIME_LATCH_HPP

#include "time.hpp"

#include <atomic>
#include <condition_variable>
#include <mutex>
#include <pthread.h>
#include <utility>

namespace chime::detail
{

class latch
{
public:
	struct waiter {
		void (*wake)(waiter &) noexcept;
		waiter *next = nullptr;	 /* [mutex_] */
		waiter **link = nullptr; /* [mutex_] null unless it waits */
	};

	/* Pairs with set(): after true, the caller sees what the setter wrote. */
	bool is_set() const noexcept { return is_set_.load(std::memory_order_acquire); }
	void reset() noexcept { is_set_.store(false, std::memory_order_relaxed); }

	void set() noexcept
	{
		const std::lock_guard<std::mutex> held(mutex_);

		is_set_.store(true, std::memory_order_release);
		while (waiter *const one = first_) {
			unlink(*one);
			one->wake(*one);
		}
	}

	/* Returns false, and does nothing, if it is set. */
	bool add(waiter &one) noexcept
	{
		const std::lock_guard<std::mutex> held(mutex_);

		return link(one);
	}

	/* Returns false if it was not waiting. */
	bool remove(waiter &one) noexcept
	{
		const std::lock_guard<std::mutex> held(mutex_);

		return unlink(one);
	}

	/* Blocks the thread, and is no cancellation point. Returns false at @deadline. */
	bool wait_until(std::chrono::steady_clock::time_point deadline) noexcept
	{
		struct thread : waiter {
			std::condition_variable woken;
		} self;
		std::unique_lock<std::mutex> held(mutex_);
		int cancellation;

		self.wake = [](waiter &one) noexcept {
			static_cast<thread &>(one).woken.notify_one();
		};
		link(self);
		pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancellation);
		self.woken.wait_until(held, deadline, [&self] { return !self.link; });
		pthread_setcancelstate(cancellation, &cancellation);
		return !unlink(self);
	}

private:
	bool link(waiter &one) noexcept
	{
		if (is_set())
			return false;
		one.next = nullptr;
		one.link = std::exchange(last_, &one.next);
		*one.link = &one;
		return true;
	}

	bool unlink(waiter &one) noexcept
	{
		if (!one.link)
			return false;
		*one.link = one.next;
		(one.next ? one.next->link : last_) = std::exchange(one.link, nullptr);
		return true;
	}

	std::mutex mutex_;
	std::atomic<bool> is_set_{ false }; /* [any] reads and clears; [mutex_] sets */
	waiter *first_ = nullptr;	    /* [mutex_] */
	waiter **last_ = &first_;	    /* [mutex_] */
};

} // namespace chime::detail

#endif
