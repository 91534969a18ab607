/* SPDX-License-Identifier: MIT */
/*
 * How a coroutine runs as one suspended task.
 *
 * A branch is a chain of chime::tasks that await one another. A spawned coroutine starts as one
 * branch, and when_all() and when_any() add more. Each run of the task is a driver::run(): it
 * resumes the branches that are ready, one at a time, and then suspends until the first of their
 * deadlines. So branches share data with no lock, and all goes on in the task's own pool and turn.
 *
 * No coroutine resumes another. It names its successor and returns to the driver, so the stack does
 * not grow even where the compiler makes no tail calls.
 *
 * Everything here belongs to the task's runs, but for driver::wake(), which is for any thread.
 */
#ifndef CHIME_DRIVER_HPP
#define CHIME_DRIVER_HPP

#include "sleepers.hpp"
#include "this_task.hpp"

#include <coroutine>

namespace chime::detail
{

class driver;
struct branch;

/* What a branch waits in. */
class suspension
{
public:
	/* The branch has been asked to stop. */
	virtual void interrupt() noexcept = 0;

	/* A branch that it waits for has ended. */
	virtual void note_end(branch &) noexcept {}

protected:
	suspension() = default;
	suspension(const suspension &) = delete;
	~suspension() = default;
};

struct branch : stoppable {
	driver *owner = nullptr;
	std::coroutine_handle<> next; /* to resume; null once the branch has ended */
	suspension *waits_in = nullptr;
	suspension *parent = nullptr;
	branch *next_ready = nullptr; /* or the next that is woken, which the waker writes */
	branch *next_stopped = nullptr;

	void wait(suspension &in, std::coroutine_handle<> coroutine) noexcept
	{
		waits_in = &in;
		next = coroutine;
	}
};

class driver
{
public:
	chime_pool *const pool;
	const uint32_t clock;
	branch trunk;

	driver(chime_pool *its_pool, uint32_t its_clock) noexcept : pool(its_pool), clock(its_clock)
	{
	}

	bool has_started() const noexcept { return trunk.task != 0; }

	void start(branch &one) noexcept
	{
		one.owner = this;
		one.task = trunk.task;
		make_ready(one);
	}

	void make_ready(branch &one) noexcept
	{
		one.waits_in = nullptr;
		one.next_ready = nullptr;
		*std::exchange(last_ready_, &one.next_ready) = &one;
	}

	/* From any thread, for a branch that waits. The caller keeps the task from ending. */
	void wake(branch &one) noexcept
	{
		one.next_ready = woken_.load(std::memory_order_relaxed);
		/* Pairs with take_woken(), which sees the link, and all that the waker wrote. */
		while (!woken_.compare_exchange_weak(
			one.next_ready, &one, std::memory_order_release, std::memory_order_relaxed))
			continue;
		chime_resume(pool, trunk.task);
	}

	/* It is interrupted before any branch goes on. A list, since branches nest to any depth. */
	void stop(branch &one, int reason) noexcept
	{
		if (one.stop || !one.next)
			return;
		one.stop = reason;
		one.next_stopped = std::exchange(stopped_, &one);
	}

	struct sleeper : sleepers::node {
		branch *of;
	};

	void sleep(sleeper &one, int64_t deadline) noexcept { sleepers_.add(one, deadline); }

	void end_sleep(sleeper &one) noexcept
	{
		sleepers_.remove(one);
		make_ready(*one.of);
	}

	/* One run of the task, whose stop reason is now @reason. Returns whether it has ended. */
	bool run(int reason) noexcept
	{
		const stoppable *const outer = stoppable::innermost();

		take_woken();
		take_sleepers();
		if (reason)
			stop(trunk, reason);
		while (branch *const one = take_ready())
			step(*one);
		stoppable::innermost() = outer;
		return !trunk.next;
	}

	int suspend() const noexcept
	{
		const sleepers::node *const first = sleepers_.first();

		if (!first || first->deadline == CHIME_FOREVER)
			return chime_suspend(CHIME_FOREVER);
		return chime_suspend(saturate(wide{ first->deadline } - chime_now(pool)));
	}

private:
	/* These two only as a run starts, so that branches which wake each other share the pool. */
	void take_woken() noexcept
	{
		branch *newest = woken_.exchange(nullptr, std::memory_order_acquire),
		       *oldest = nullptr;

		while (newest) {
			branch *const one = std::exchange(newest, newest->next_ready);

			one->next_ready = std::exchange(oldest, one);
		}
		while (oldest)
			make_ready(*std::exchange(oldest, oldest->next_ready));
	}

	void take_sleepers() noexcept
	{
		const int64_t now = sleepers_.first() ? chime_now(pool) : 0;

		while (sleepers_.first() && sleepers_.first()->deadline <= now)
			end_sleep(static_cast<sleeper &>(*sleepers_.first()));
	}

	branch *take_ready() noexcept
	{
		while (stopped_) {
			const branch *const one = std::exchange(stopped_, stopped_->next_stopped);

			if (one->waits_in && !one->shields)
				one->waits_in->interrupt();
		}
		branch *const one = ready_;

		ready_ = one ? one->next_ready : nullptr;
		if (!ready_)
			last_ready_ = &ready_;
		return one;
	}

	static void step(branch &one) noexcept
	{
		stoppable::innermost() = &one;
		while (one.next && !one.waits_in)
			one.next.resume();
		stoppable::innermost() = nullptr;
		if (!one.next && one.parent)
			one.parent->note_end(one);
	}

	branch *ready_ = nullptr, **last_ready_ = &ready_;
	branch *stopped_ = nullptr;
	sleepers sleepers_;
	std::atomic<branch *> woken_{ nullptr }; /* [any] pushes; a run takes the whole list */
};

} // namespace chime::detail

#endif
