/* SPDX-License-Identifier: MIT */
/* What a chime::task can wait for, other tasks aside: a time, an event and a future. */
#ifndef CHIME_WAITS_HPP
#define CHIME_WAITS_HPP

#include "driver.hpp"
#include "event.hpp"

namespace chime
{

namespace detail
{

struct [[nodiscard]] delay {
	duration length;

	int64_t deadline(const driver &in) const noexcept
	{
		return deadline_after(in.pool, length.count());
	}
};

template <class TimePoint> struct [[nodiscard]] moment {
	TimePoint time;

	int64_t deadline(const driver &in) const noexcept
	{
		return deadline_at(in.pool, in.clock, time);
	}
};

class sleep_wait final : suspension
{
public:
	sleep_wait(branch &on, int64_t deadline) noexcept
	    : place_{ { deadline, 0, {}, {}, {} }, &on }
	{
	}

	bool await_ready() const noexcept { return place_.of->stop_reason() != 0; }

	void await_suspend(std::coroutine_handle<> coroutine) noexcept
	{
		place_.of->wait(*this, coroutine);
		place_.of->owner->sleep(place_, place_.deadline);
	}

	[[nodiscard]] std::error_code await_resume() const noexcept
	{
		return error_of(place_.of->stop_reason());
	}

private:
	void interrupt() noexcept override { place_.of->owner->end_sleep(place_); }

	driver::sleeper place_;
};

class latch_wait : protected suspension, latch::waiter
{
protected:
	explicit latch_wait(branch &on) noexcept : waiter{ wake_branch }, on_(on) {}
	~latch_wait() = default;

	/* Returns false if it is set. */
	bool enter(latch &flag, std::coroutine_handle<> coroutine) noexcept
	{
		if (!flag.add(*this))
			return false;
		flag_ = &flag;
		on_.wait(*this, coroutine);
		return true;
	}

	/* Before the wait ends, so that set() has let go of the task. True if it was not woken. */
	bool leave() noexcept { return flag_ && std::exchange(flag_, nullptr)->remove(*this); }

	branch &on_;

private:
	static void wake_branch(waiter &one) noexcept
	{
		branch &on = static_cast<latch_wait &>(one).on_;

		on.owner->wake(on);
	}

	latch *flag_ = nullptr;
};

class event_wait final : latch_wait
{
public:
	event_wait(branch &on, const event &awaited) noexcept : latch_wait(on), event_(awaited) {}
	~event_wait() { leave(); }

	bool await_ready() noexcept
	{
		if (event_.is_set())
			return true;
		reason_ = on_.stop_reason();
		return reason_ != 0;
	}

	bool await_suspend(std::coroutine_handle<> coroutine) noexcept
	{
		return enter(*event_.flag_, coroutine);
	}

	[[nodiscard]] std::error_code await_resume() const noexcept { return error_of(reason_); }

private:
	void interrupt() noexcept override
	{
		if (!leave())
			return;
		reason_ = on_.stop;
		on_.owner->make_ready(on_);
	}

	const event event_;
	int reason_ = 0;
};

/* A stop cancels the future's task, and the wait goes on: that task may use the waiter's frame. */
class future_wait : latch_wait
{
public:
	future_wait(branch &on, const future_base &awaited) noexcept : latch_wait(on), of_(awaited)
	{
	}
	~future_wait() { leave(); }

	bool await_ready() noexcept
	{
		if (!of_.state_ || of_.state_->ended.is_set() || is_own())
			return true;
		if (on_.stop_reason())
			interrupt();
		return false;
	}

	bool await_suspend(std::coroutine_handle<> coroutine) noexcept
	{
		of_.state_->hold();
		state_.reset(of_.state_.get());
		return enter(state_->ended, coroutine);
	}

	[[nodiscard]] std::error_code await_resume() const noexcept
	{
		const std::error_code error = of_.wait();

		return error == std::errc::operation_canceled && stop_reason()
			       ? error_of(stop_reason())
			       : error;
	}

private:
	bool is_own() const noexcept
	{
		return of_.pool_.get() == on_.owner->pool && of_.id_.native_handle() == on_.task;
	}

	void interrupt() noexcept override { of_.cancel(); }

	const future_base &of_;
	share<outcome_base> state_; /* so that the latch outlasts a get() */
};

template <class T> class value_wait final : public future_wait
{
public:
	value_wait(branch &on, future<T> &awaited) noexcept
	    : future_wait(on, awaited), future_(awaited)
	{
	}

	CHIME_EH_TAG T await_resume()
	{
		if (const std::error_code error = future_wait::await_resume();
		    error != future_.wait())
			raise("chime::future", error);
		return future_.get();
	}

private:
	future<T> &future_;
};

} // namespace detail

/*
 * For a chime::task to co_await. They hold no thread and allocate nothing, and give an error, at
 * once, if the coroutine is asked to stop: that of this_task::stop_reason().
 */
inline detail::delay sleep_for(duration length) noexcept
{
	return { length };
}

template <class Clock, class Duration>
auto sleep_until(std::chrono::time_point<Clock, Duration> time) noexcept
{
	return detail::moment<decltype(time)>{ time };
}

} // namespace chime

#endif
