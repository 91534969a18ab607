/* SPDX-License-Identifier: MIT */
/* Awaitables for users' own coroutine types. */
#ifndef CHIME_AWAITABLE_HPP
#define CHIME_AWAITABLE_HPP

#include "executor.hpp"

#include <coroutine>

namespace chime
{

/*
 * A co_await of this resumes the coroutine exactly once, and gives a std::error_code:
 *   none       it goes on as the run of a task, in the pool or the group
 *   cancelled  or dropped: likewise, in a run that has been asked to stop
 *   a refusal  it goes on at once, where it was
 * Each is a task of its own, so a limit or a hedge sees only that step: see chime::task.
 * Destroying a coroutine that waits here cancels the task; nothing may be resuming it meanwhile.
 */
class [[nodiscard]] awaitable
{
public:
	awaitable(executor where, const task_options &options) noexcept
	    : where_(std::move(where)), options_(options)
	{
		options_.flags |= CHIME_SUSPENDED;
	}

	awaitable(awaitable &&) noexcept = default;

	~awaitable()
	{
		if (state_ && state_->take())
			where_.cancel(task_id(state_->id.load(std::memory_order_relaxed)));
	}

	bool await_ready() const noexcept { return false; }

	/* Not inlined, or clang may keep its locals in the frame, which another thread can free. */
	[[gnu::noinline]] bool await_suspend(std::coroutine_handle<> coroutine) noexcept
	{
		const executor where = where_;
		state *const made = new (std::nothrow) state(coroutine, where);

		state_.reset(made);
		if (!made)
			return false;
		made->hold();
		const detail::share<state> held(made);
		state *outer = std::exchange(suspending(), held.get());
		const task_id id = where.share_with_task(options_, state::run, made, state::done);

		/* From here on the coroutine may have been resumed, and this object destroyed. */
		suspending() = outer;
		held->id.store(id.native_handle(), std::memory_order_relaxed);
		if (id)
			return !held->goes_on;
		held->take();
		held->error = id.error();
		return false;
	}

	[[nodiscard]] std::error_code await_resume() const noexcept
	{
		return state_ ? state_->error : detail::error_of(-ENOMEM);
	}

private:
	/* Apart from the frame, which may be gone by the time of .done. */
	struct state final : detail::shared {
		std::atomic<void *> coroutine; /* [any] until one caller of take() gets it */
		std::atomic<chime_id> id{ 0 }; /* [any] */
		std::error_code error;	       /* [that caller] */
		bool goes_on = false;	       /* [the suspending thread] it is not to suspend */
		const bool is_member;
		detail::listeners *const table;

		state(std::coroutine_handle<> handle, const executor &where) noexcept
		    : coroutine(handle.address()), is_member(where.group_ != 0), table(where.table_)
		{
		}

		std::coroutine_handle<> take() noexcept
		{
			return std::coroutine_handle<>::from_address(coroutine.exchange(nullptr));
		}

		void resume(std::error_code result) noexcept
		{
			const std::coroutine_handle<> handle = take();

			if (!handle)
				return;
			error = result;
			if (suspending() == this)
				goes_on = true;
			else
				handle.resume();
		}

		/*
		 * A full queue may run the task inside await_suspend(), where to resume would
		 * deepen the stack at each turn of a loop. So the coroutine goes on once that has
		 * returned. But a member must run inside its task, which therefore asks for another
		 * run.
		 */
		static int run(void *arg) noexcept
		{
			state *const self = detail::state_of<state>(arg);
			const int reason = chime_stop_reason();

			if (suspending() == self && self->is_member)
				return chime_suspend(0);
			self->resume(reason == -ESHUTDOWN
					     ? errc::dropped
					     : detail::error_of(reason ? -ECANCELED : 0));
			return self->table->result_of_giving_up(reason);
		}

		/* If it still waits, a .decorate hook has skipped the run. */
		static void done(void *arg, chime_id, chime_state, int) noexcept
		{
			detail::share<state>(detail::state_of<state>(arg))
				->resume(detail::error_of(-ECANCELED));
		}
	};

	[[gnu::noinline]] static state *&suspending() noexcept
	{
		static thread_local state *innermost;

		return innermost;
	}

	executor where_;
	task_options options_;
	detail::share<state> state_;
};

/* Moves the coroutine to a pool or a group, through its queue. */
inline awaitable resume_on(const executor &where) noexcept
{
	return { where, {} };
}

/* These hold no thread meanwhile. */
inline awaitable sleep_for(const executor &where, duration delay) noexcept
{
	return { where, detail::timed(delay, CHIME_TIMER) };
}

template <class Clock, class Duration>
awaitable sleep_until(const executor &where, std::chrono::time_point<Clock, Duration> time) noexcept
{
	return { where,
		 detail::timed(where.to_pool_time(time).time_since_epoch(), CHIME_ABSOLUTE) };
}

} // namespace chime

#endif
